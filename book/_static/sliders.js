// Shows the stored frame that matches a figure's sliders. The last slider varies fastest.
for (const figure of document.querySelectorAll(".ct-sliders")) {
  const frames = JSON.parse(figure.querySelector("script").textContent);
  const inputs = figure.querySelectorAll("input");
  const image = figure.querySelector("img");

  const update = () => {
    let index = 0;
    for (const input of inputs) {
      const values = input.dataset.values.split(" ");
      input.nextElementSibling.textContent = values[input.value];
      input.setAttribute("aria-valuetext", values[input.value]);
      index = index * values.length + input.valueAsNumber;
    }
    image.src = frames[index];
  };

  figure.addEventListener("input", update);
  update();
}
