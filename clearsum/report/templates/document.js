// While there is text in the search field, the page holds only what matches it.
(() => {
  const field = document.getElementById("find");
  const status = document.getElementById("found");
  const loose = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replaceAll("_", " ");
  const findable = [...document.querySelectorAll("[data-find]")].map((each) => [each, loose(each.dataset.find)]);

  function find() {
    const wanted = loose(field.value).trim();
    let count = 0;
    for (const [element, names] of findable) {
      count += element.classList.toggle("found", wanted !== "" && names.includes(wanted));
    }
    document.body.classList.toggle("finding", wanted !== "");
    status.textContent = !wanted ? "" : count ? `${count} found` : "Nothing has that name";
  }
  function clear() {
    if (!field.value) return;
    field.value = "";
    find();
  }

  field.addEventListener("input", () => {
    find();
    scrollTo(0, 0);
  });
  addEventListener("beforeprint", clear, { capture: true });
  addEventListener("click", (event) => event.target.closest("a[href^='#']") && clear());
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") clear();
    if (event.key === "/" && event.target !== field) {
      event.preventDefault();
      field.focus();
    }
  });
})();
