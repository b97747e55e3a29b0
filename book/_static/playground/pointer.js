// Turns the mouse, a finger and the keyboard into pointing and drawing, in the data's coordinates.
"use strict";
{
  const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
  const KEY_STRIDE = 1 / 16; // of the way from the middle to the edge
  const TAP_SLACK = 8; // pixels that a finger may slip and still be tapping

  /**
   * Calls `point(place, byKeyboard)`, with null once nothing is pointed at, and
   * `draw(from, to, begins)`, where `begins` marks the first piece of a stroke.
   * `reach()` is half the width of the canvas in the data's units.
   */
  function watchPointer(canvas, { reach, point, draw }) {
    let pressed = null;
    let cursor = [0, 0];

    function placeOf({ clientX, clientY }) {
      const { left, top, width, height } = canvas.getBoundingClientRect();
      const shares = [(clientX - left) / width, 1 - (clientY - top) / height];
      return shares.map((share) => (2 * share - 1) * reach());
    }

    /** A finger cannot hover, so a tap is its only way to point, and must not draw. */
    function isTap({ pointerType, clientX, clientY }) {
      const slip = Math.hypot(clientX - pressed.x, clientY - pressed.y);
      return pointerType !== "mouse" && !pressed.drew && slip < TAP_SLACK;
    }

    function follow(event) {
      if (!event.isPrimary) return;
      const place = placeOf(event);
      if (pressed && !isTap(event)) {
        draw(pressed.place, place, !pressed.drew);
        Object.assign(pressed, { place, drew: true });
      }
      point(place, false);
    }

    canvas.addEventListener("pointerdown", (event) => {
      if (!event.isPrimary || event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      pressed = { place: placeOf(event), x: event.clientX, y: event.clientY, drew: false };
      follow(event);
    });
    canvas.addEventListener("pointermove", follow);
    canvas.addEventListener("lostpointercapture", () => (pressed = null));
    canvas.addEventListener("pointercancel", () => point(null));
    canvas.addEventListener("blur", () => point(null));
    canvas.addEventListener("pointerleave", ({ pointerType }) => {
      // A finger hides what it points at, so its choice has to outlast it.
      if (pointerType !== "touch") point(null);
    });

    canvas.addEventListener("keydown", (event) => {
      if (event.altKey || event.ctrlKey || event.metaKey) return;
      if (event.key === "Escape") return point(null);
      const move = event.key === "Enter" ? [0, 0] : MOVES[event.key];
      if (!move) return;
      // Otherwise the page scrolls, or the theme turns to the next chapter.
      event.preventDefault();
      event.stopPropagation();
      const before = cursor;
      cursor = cursor.map((value, k) => Math.min(Math.max(value + move[k] * KEY_STRIDE, -1), 1));
      const [from, to] = [before, cursor].map((place) => place.map((value) => value * reach()));
      if (event.shiftKey || event.key === "Enter") draw(from, to, true);
      point(to, true);
    });
  }

  Object.assign(globalThis.ctPlayground, { watchPointer });
}
