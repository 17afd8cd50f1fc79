// Keeps a page fresh, and adds conveniences. Every page works without it.
"use strict";

const main = document.querySelector("main");
const [message, button] = document.getElementById("freshness").children;
const CONTROLS = "a, button, input, select, textarea, summary, [tabindex]";
// A click that comes this soon after the buttons moved was aimed at what was there before.
const SETTLE_MS = 800;

let shown = withoutAges(main);
let movedAt = -Infinity;
let isLeaving = false;

function withoutAges(root) {
  return root.innerHTML.replace(/<time\b.*?<\/time>/g, "");
}

function say(text, label = "", action = null) {
  if (message.textContent !== text) message.textContent = text;
  Object.assign(button, { textContent: label, hidden: !label, onclick: action });
}

// The same control has the same key in the next version of the page. A decision's form has an id
// for each hold, so a note never moves on to a later one.
function keyOf(control) {
  const { tagName, name, type, href } = control;
  const label = tagName === "BUTTON" || tagName === "SUMMARY" ? control.textContent : "";
  return JSON.stringify([control.closest("[id]").id, tagName, name, type, href, label]);
}

function byKey(root) {
  return new Map([...root.querySelectorAll(CONTROLS)].reverse().map((each) => [keyOf(each), each]));
}

function isEdited(control) {
  if (control.type === "checkbox") return control.checked;
  if (control.options) {
    const initial = [...control.options].findIndex((option) => option.defaultSelected);
    return control.selectedIndex !== Math.max(initial, 0);
  }
  return control.defaultValue !== undefined && control.value !== control.defaultValue;
}

function edited() {
  return [...main.querySelectorAll(CONTROLS)].filter(isEdited);
}

function focused() {
  return document.activeElement === main || !main.contains(document.activeElement)
    ? null
    : document.activeElement;
}

function wouldDisturb(fresh) {
  const twins = byKey(fresh);
  const isPointedAt = matchMedia("(hover: hover)").matches && main.querySelector("form:hover, a:hover");
  return (
    isPointedAt ||
    main.matches(":active") ||
    !getSelection().isCollapsed ||
    focused()?.matches("textarea, select, input:not([type=checkbox])") ||
    [...edited(), focused()].some((control) => control && !twins.has(keyOf(control)))
  );
}

function places() {
  return [...main.querySelectorAll("form[method=post] button")]
    .map((each) => keyOf(each) + Math.round(each.getBoundingClientRect().top))
    .join();
}

function show(fresh) {
  const twins = byKey(fresh);
  const focus = focused() && twins.get(keyOf(focused()));
  const before = places();
  const scrolled = [...main.querySelectorAll(".scroll")].map((box) => [box.scrollLeft, box.scrollTop]);
  shown = withoutAges(fresh);
  for (const control of edited()) {
    const twin = twins.get(keyOf(control));
    if (twin && control.type === "checkbox") twin.checked = true;
    else if (twin) twin.value = control.value;
  }
  for (const summary of main.querySelectorAll("details[open] > summary")) {
    twins.get(keyOf(summary))?.parentElement.setAttribute("open", "");
  }
  for (const image of fresh.querySelectorAll("img")) {
    const loaded = [...main.querySelectorAll("img")].find((each) => each.src === image.src);
    if (loaded) image.replaceWith(loaded);
  }
  main.replaceChildren(...fresh.childNodes);
  main.querySelectorAll(".scroll").forEach((box, n) => box.scrollTo(...(scrolled[n] ?? [0, 0])));
  focus?.focus({ preventScroll: true });
  countSelection();
  if (places() !== before) movedAt = performance.now();
  say("");
}

function updateAges(fresh) {
  const ages = fresh.querySelectorAll("time");
  main.querySelectorAll("time").forEach((age, n) => {
    if (age.textContent !== ages[n].textContent) age.textContent = ages[n].textContent;
    age.title = ages[n].title;
  });
}

async function refresh() {
  const reload = () => location.reload();
  let response, html;
  try {
    response = await fetch(location.href, {
      headers: { Accept: "text/html" },
      redirect: "manual",
      cache: "no-store",
      signal: AbortSignal.timeout(20000),
    });
    html = await response.text();
  } catch {
    return say("The server is not answering, so this page may be out of date.");
  }
  if (response.type === "opaqueredirect" || [401, 403].includes(response.status)) {
    return say("You are no longer signed in, so this page may be out of date.", "Reload", reload);
  }
  const page = new DOMParser().parseFromString(html, "text/html");
  if (!response.ok || !page.getElementById("waiting")) {
    return say("The server reports an error, so this page may be out of date.", "Reload", reload);
  }
  const fresh = page.querySelector("main");
  document.title = page.title;
  document.getElementById("waiting").textContent = page.getElementById("waiting").textContent;
  if (withoutAges(fresh) === shown) {
    updateAges(fresh);
    say("");
  } else if (wouldDisturb(fresh)) {
    say("This page has changed.", "Update", () => show(fresh));
  } else {
    show(fresh);
  }
}

function keepFresh(everyMs) {
  let timer;
  let isAsking = false;
  async function ask() {
    if (isAsking) return;
    clearTimeout(timer);
    const started = performance.now();
    isAsking = true;
    try {
      if (!document.hidden && !isLeaving) await refresh();
    } finally {
      isAsking = false;
      // A slow server is asked less often.
      timer = setTimeout(ask, Math.max(everyMs, Math.min(20 * (performance.now() - started), 60000)));
    }
  }
  timer = setTimeout(ask, everyMs);
  document.addEventListener("visibilitychange", ask);
}

function countSelection() {
  const all = document.getElementById("all");
  if (!all) return;
  const boxes = [...main.querySelectorAll("td [type=checkbox]")];
  const count = boxes.filter((box) => box.checked).length;
  all.parentElement.hidden = !boxes.length;
  all.checked = count > 0 && count === boxes.length;
  all.indeterminate = count > 0 && !all.checked;
  main.querySelector(".selected output").value = count
    ? `${count} selected`
    : "Select actions to decide on several at once.";
}

main.addEventListener("change", ({ target }) => {
  if (target.id === "all") {
    for (const box of main.querySelectorAll("td [type=checkbox]")) box.checked = target.checked;
  }
  countSelection();
});

main.addEventListener("submit", (event) => {
  if (event.target.getAttribute("method") !== "post") return;
  if (isLeaving) {
    event.preventDefault();
  } else if (performance.now() - movedAt < SETTLE_MS) {
    event.preventDefault();
    say("The page had just changed, so nothing was done. Look again, then choose.");
  } else {
    isLeaving = true;
    // The browser's Stop button leaves the page where it is, and tells nobody.
    setTimeout(() => (isLeaving = false), 5000);
  }
});
addEventListener("pageshow", () => (isLeaving = false));

addEventListener("keydown", (event) => {
  const search = main.querySelector("[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});

countSelection();
if (document.body.dataset.refresh) keepFresh(1000 * document.body.dataset.refresh);
