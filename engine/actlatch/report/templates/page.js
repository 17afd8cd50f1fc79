// The page reads well without this, so what needs it starts out hidden.
for (const button of document.querySelectorAll(".command button")) {
  button.hidden = false;
  button.onclick = async () => {
    const code = button.previousElementSibling;
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
}

const filter = document.querySelector(".filter");
if (filter) {
  const [search, select, count] = filter.children;
  const fold = (text) => text.normalize("NFC").toLowerCase();
  const rows = [...document.querySelectorAll("#ledger tbody tr")];
  const texts = rows.map((row) => fold([...row.cells].map((cell) => cell.textContent).join(" ")));
  for (const state of new Set(rows.map((row) => row.dataset.state).sort())) {
    select.add(new Option(state));
  }
  filter.oninput = () => {
    const words = fold(search.value).split(/\s+/);
    rows.forEach((row, n) => {
      const inState = !select.value || row.dataset.state === select.value;
      row.hidden = !(inState && words.every((word) => texts[n].includes(word)));
    });
    count.value = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
  };
  filter.oninput();
  filter.hidden = false;
}
