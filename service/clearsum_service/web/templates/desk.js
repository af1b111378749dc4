// No page is cached, so Back and Reload fetch an empty form with a new ticket. This gives the form
// its values and its ticket again, so that sending it once more makes no second decision.
const form = document.getElementById("decide");
const fields = [...form.elements].filter((each) => each.name && each.type !== "checkbox");
const [{ type: arrival }] = performance.getEntriesByType("navigation");

if (arrival === "navigate") {
  history.replaceState(null, ""); // A link to the same address would keep the last form's.
} else if (history.state) {
  for (const field of fields) field.value = history.state[field.name] ?? field.value;
}

for (const event of ["change", "submit"]) {
  form.addEventListener(event, () => {
    history.replaceState(Object.fromEntries(fields.map((each) => [each.name, each.value])), "");
  });
}
