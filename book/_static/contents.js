// On a narrow screen the contents cover the page, so they close once a section is picked.
"use strict";
document.getElementById("pst-secondary-sidebar-modal")?.addEventListener("click", (event) => {
  if (event.target.closest("a")) event.currentTarget.close();
});
