const form = document.forms[0];
const button = form.querySelector("button");

// The secret moves into the form, and out of the address bar.
function takeSecret() {
  const isWhole = /^#actlatch_[0-9a-f]{64}/.test(location.hash);
  document.getElementById("cut").hidden = isWhole || !location.href.includes("#");
  if (!isWhole) return;
  form.elements.link.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
  document.getElementById("paste").hidden = true;
  document.getElementById("ready").hidden = false;
  button.focus();
}

takeSecret();
addEventListener("hashchange", takeSecret);
// A second click would find the link used up, and hide the answer to the first.
form.addEventListener("submit", () => (button.disabled = true));
addEventListener("pageshow", () => (button.disabled = false));
