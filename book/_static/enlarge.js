// A tap on a figure opens it at a size at which its labels can be read.
"use strict";
{
  const LEAST_GAIN = 1.5;

  function enlarge(image, { clientX, clientY, detail }) {
    const make = (name, properties) => Object.assign(document.createElement(name), properties);
    const dialog = make("dialog", { className: "ct-enlarged", ariaLabel: "Enlarged figure" });
    const copy = make("img", { src: image.currentSrc, alt: image.alt });
    const width = Math.max(image.naturalWidth, LEAST_GAIN * image.clientWidth);
    const height = (width * image.naturalHeight) / image.naturalWidth;
    Object.assign(copy.style, { width: `${width}px`, height: `${height}px` });
    const pane = make("div", { tabIndex: 0, autofocus: true }); // in focus, arrow keys scroll it
    pane.append(copy);
    dialog.append(pane, make("button", { type: "button", textContent: "Close" }));
    dialog.addEventListener("click", () => dialog.close());
    dialog.addEventListener("close", () => dialog.remove());
    // Otherwise an arrow key turns to the next chapter.
    dialog.addEventListener("keydown", (event) => event.stopPropagation());

    const box = image.getBoundingClientRect();
    document.body.append(dialog);
    dialog.showModal();
    if (!detail) return; // opened by a key, so there is no spot to go to
    const scale = width / box.width;
    pane.scrollTo(
      (clientX - box.left) * scale - pane.clientWidth / 2,
      (clientY - box.top) * scale - pane.clientHeight / 2,
    );
  }

  for (const image of document.querySelectorAll("article img:not(a img)")) {
    const button = document.createElement("button");
    Object.assign(button, { type: "button", className: "ct-enlarge", title: "Enlarge" });
    image.replaceWith(button);
    button.append(image);
    button.addEventListener("click", (event) => enlarge(image, event));
  }
}
