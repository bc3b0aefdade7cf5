// Finding a node marks its square and its columns, and leaves only its findings.
const search = document.getElementById("search");
const squares = [...document.querySelectorAll("#map i")];

function find() {
  const text = search.value.trim();
  const exact = squares.some((square) => square.title === text);
  const fits = (name) => text !== "" && (exact ? name === text : name.includes(text));
  const has = (element) => element.dataset.nodes.split(" ").some(fits);
  for (const square of squares) square.classList.toggle("found", fits(square.title));
  for (const column of document.querySelectorAll("th[data-nodes]")) {
    column.classList.toggle("found", has(column));
  }
  for (const finding of document.querySelectorAll("article")) {
    finding.hidden = text !== "" && finding.dataset.nodes !== "" && !has(finding);
  }
}

search.hidden = false;
search.addEventListener("input", find);
document.getElementById("map").addEventListener("click", ({ target }) => {
  search.value = target.title === search.value ? "" : target.title;
  find();
});
