// Sorts by a cell's raw value where it has one. Unknown values go last in either order.
const collator = new Intl.Collator("en", { numeric: true });

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const numeric = heading.classList.contains("number");
  const before = heading.getAttribute("aria-sort");
  const descending = before ? before === "ascending" : numeric;
  const keyed = Array.from(body.rows, (row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, value: cell.dataset.value ?? cell.textContent };
  });
  const order = (a, b) => (numeric ? a - b : collator.compare(a, b)) * (descending ? -1 : 1);
  keyed.sort((a, b) => (a.value && b.value ? order(a.value, b.value) : !a.value - !b.value));
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  body.append(...keyed.map(({ row }) => row));
}

for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}
