// A click widens a box to the whole picture. The box at the bottom brings everything back.
const boxes = Array.from(document.querySelectorAll("svg svg"), (element) => ({
  element,
  x: parseFloat(element.getAttribute("x") ?? "0"),
  width: parseFloat(element.getAttribute("width") ?? "0"),
}));
for (const chosen of boxes) {
  chosen.element.addEventListener("click", () => {
    /** @param {number} x */
    const place = (x) => Math.min(100, Math.max(0, (100 * (x - chosen.x)) / chosen.width));
    for (const { element, x, width } of boxes) {
      element.setAttribute("x", `${place(x)}%`);
      element.setAttribute("width", `${place(x + width) - place(x)}%`);
    }
  });
}
