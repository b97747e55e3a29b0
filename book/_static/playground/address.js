// Keeps the settings in the page's address, and copies that address.
"use strict";
{
  const { fromQuery, toQuery } = globalThis.ctPlayground;

  // Safari refuses more than 100 changes of address in 30 seconds, and a drag makes far more.
  const REST_MS = 500;

  const linkTo = (settings, hash) => new URL(`?${toQuery(settings)}${hash}`, location).href;

  /** Returns a function to call after each change to `settings`. It adds nothing to the history. */
  function addressKeeper(settings) {
    let resting = false;

    function write() {
      if (toQuery(settings) === toQuery(fromQuery(location.search).settings)) return false;
      history.replaceState(history.state, "", linkTo(settings, location.hash));
      return true;
    }

    function keep() {
      if (resting || !write()) return;
      resting = true;
      setTimeout(() => {
        resting = false;
        keep();
      }, REST_MS);
    }

    // The end of a stroke or of a drag must not wait: the reader may reload at once.
    // Back and Forward within the page bring up an address from before the latest changes.
    for (const type of ["pointerup", "click", "keyup", "popstate"]) addEventListener(type, write);
    return keep;
  }

  /** Whether the browser let `text` onto the clipboard. Over plain HTTP there is none. */
  async function copy(text) {
    try {
      await navigator.clipboard.writeText(text);
      return true;
    } catch {
      return false;
    }
  }

  Object.assign(globalThis.ctPlayground, { addressKeeper, copy, linkTo });
}
