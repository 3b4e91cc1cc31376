const form = document.getElementById("filters");
const findings = [...document.querySelectorAll(".finding")];
const selects = [...form.querySelectorAll("select")];
const wordsOf = (finding) =>
  [finding.id, ...[...finding.querySelectorAll("summary, .program, dl")].map((x) => x.textContent)]
    .join(" ")
    .toLowerCase();
const texts = new Map(findings.map((finding) => [finding, wordsOf(finding)]));

// The choices that stand for several values.
const unions = {
  live: ["new", "regressed", "known", "flaky"],
  unfixed: ["new", "regressed", "known", "flaky", "muted"],
  "new or regressed": ["new", "regressed"],
  ordinary: ["ordinary", "real architectures"],
};

function fits(finding, { name, value }) {
  if (!value) return true;
  if (name === "op") return finding.dataset.ops.split(" ").includes(value);
  const values = ["status", "reach"].includes(name) && unions[value];
  return (values || [value]).includes(finding.dataset[name]);
}

function filter() {
  const words = form.elements.text.value.toLowerCase().split(/\s+/);
  for (const finding of findings) {
    const hasWords = words.every((word) => texts.get(finding).includes(word));
    finding.hidden = !(hasWords && selects.every((select) => fits(finding, select)));
  }
  const shown = findings.filter((finding) => !finding.hidden).length;
  form.elements.shown.value = `${shown} of ${findings.length}`;
}

// A count in the overview sets the filters, and a link to a finding clears them and opens it.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-status], a[data-opens]");
  if (!link) return;
  for (const field of [...selects, form.elements.text]) field.value = link.dataset[field.name] ?? "";
  filter();
  if ("opens" in link.dataset) document.getElementById(link.hash.slice(1)).open = true;
});
form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
form.hidden = false;
filter();

const opSearch = document.getElementById("op-search");
opSearch.addEventListener("input", () => {
  const wanted = opSearch.value.trim().toLowerCase();
  for (const row of document.querySelectorAll(".op")) {
    row.hidden = !row.firstElementChild.textContent.toLowerCase().includes(wanted);
  }
});
opSearch.hidden = false;
