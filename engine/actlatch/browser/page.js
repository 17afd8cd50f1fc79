// Runs in each frame before the page's own scripts. It tells the proxy which button was pressed in
// which step, stops a final button, and shows a banner. Only for a capture does it read what a
// field holds.
(({ buttons, path, style, capture }) => {
  const BUTTONS =
    "button, a, [role=button], [role=link], [role=menuitem], [onclick], " +
    "input:is([type=submit], [type=button], [type=image])";
  const HEADINGS = "h1, h2, h3, h4, h5, h6, [role=heading]";
  const PASSWORDS =
    "input:is([type=password], [autocomplete*=password], [autocomplete*=one-time-code], " +
    "[autocomplete*=cc-number], [autocomplete*=cc-csc])";
  // A page may act on any of these before the click.
  const EARLY = "pointerdown pointerup mousedown mouseup touchstart touchend keydown keypress keyup";

  // Taken now, since a page may wrap them, and a field named "action" hides the form's own.
  const Request = XMLHttpRequest;
  const { open, send } = Request.prototype;
  const ofForm = (name, form) => Reflect.get(HTMLFormElement.prototype, name, form);
  const base = /^https?:/.test(origin) ? origin : "https://actlatch.invalid";
  const submit = HTMLFormElement.prototype.submit;

  // These speak UDP, which no HTTP proxy sees.
  for (const name of ["RTCPeerConnection", "webkitRTCPeerConnection", "WebTransport"]) {
    delete window[name];
  }

  const tidy = (text) => (text ?? "").replace(/\s+/g, " ").trim();
  const fold = (text) => tidy(text).normalize("NFKC").replaceAll("\u2019", "'").toLowerCase();
  const visible = (element) => element.checkVisibility({ visibilityProperty: true });
  const submits = (button) => ["submit", "image"].includes(button.type);
  const holdsTyping = (element) =>
    element.isContentEditable ||
    element.matches("select, textarea") ||
    [...element.querySelectorAll("[contenteditable]")].some((each) => each.isContentEditable);
  const matches = (glob, texts) => {
    const parts = fold(glob).split("*").map((part) => part.replace(/[\\^$.+?()[\]{}|]/g, "\\$&"));
    // An arrow or a tick around the words does not make it another button.
    const pattern = new RegExp(`^[^\\p{L}\\p{N}]*${parts.join(".*")}[^\\p{L}\\p{N}]*$`, "u");
    return texts.some((text) => pattern.test(fold(text)));
  };

  function labels(button) {
    const root = button.getRootNode();
    const ids = tidy(button.getAttribute("aria-labelledby")).split(" ");
    // A field counts as a button if it has a handler or a role, and its value is still no label.
    const push = button.matches("input:is([type=submit], [type=button], [type=image])");
    return [
      push && (button.value || (button.type === "submit" ? "Submit" : "")),
      !holdsTyping(button) && button.innerText,
      button.getAttribute("aria-label"),
      ids.map((id) => root.getElementById?.(id)?.textContent ?? "").join(" "),
      (button.querySelector("img[alt]") ?? button).getAttribute("alt"),
      button.getAttribute("title"),
      button.querySelector("slot") && root.host?.innerText,
    ].map((text) => tidy(text || "")).filter(Boolean);
  }

  // The marked step, the headings that the element stands under from the nearest up, the title.
  function steps(element) {
    const found = [...document.querySelectorAll("[aria-current=step]")].filter(visible);
    let rank = Infinity;
    for (let at = element; at; at = at.getRootNode().host) {
      for (const heading of [...at.getRootNode().querySelectorAll(HEADINGS)].reverse()) {
        const level = Number(heading.getAttribute("aria-level") ?? heading.tagName[1]) || 2;
        const before = at.compareDocumentPosition(heading) & Node.DOCUMENT_POSITION_PRECEDING;
        if (before && level < rank && visible(heading) && !heading.isContentEditable) {
          found.push(heading);
          rank = level;
        }
      }
    }
    found.push(element.closest("fieldset")?.querySelector("legend"));
    const texts = found.map((each) => (each && !holdsTyping(each) ? each.innerText : ""));
    return [...texts, document.title].map(tidy).filter(Boolean);
  }

  function isFinal(button) {
    const names = labels(button);
    return buttons.some((rule) => {
      const [step, ...label] = rule.split(" > ");
      if (matches(rule, names)) return true;
      return label.length > 0 && matches(label.join(" > "), names) && matches(step, steps(button));
    });
  }

  // Synchronous, so that the proxy hears of a press before it sees the request that follows.
  function ask(question, pairs, body = null) {
    try {
      const request = new Request();
      const url = `${base}${path}${question}?${new URLSearchParams(pairs)}`;
      open.call(request, body ? "POST" : "GET", url, false);
      send.call(request, body);
      return JSON.parse(request.responseText);
    } catch {
      return {};
    }
  }

  // In a browser that bypasses the proxy, the values would go to the site. So the proxy answers first.
  let capturing = false;
  function tell(question, pairs, body) {
    capturing ||= ask("capturing", {}).capturing === true;
    if (capturing) ask(question, pairs, body);
  }

  // A script may send a password under any name, so a capture masks it by its value.
  const passwords = new Map();
  function notePassword(field) {
    if (!field.matches?.(PASSWORDS) && !passwords.has(field)) return;
    if (!passwords.has(field)) passwords.set(field, { id: Math.random() });
    const known = passwords.get(field);
    if (!field.value || field.value === known.value) return;
    known.value = field.value;
    tell("password", { field: known.id }, field.value);
  }

  function onField(event) {
    if (capture) notePassword(event.composedPath()[0]);
  }

  // A final button is held before there is a request, so these stand in for its values.
  function values(button, form) {
    const owner = form ?? button.form;
    if (owner) return new FormData(owner, button?.form === owner && submits(button) ? button : null);
    const data = new FormData();
    for (const field of button.getRootNode().querySelectorAll("input, select, textarea")) {
      const unticked = ["checkbox", "radio"].includes(field.type) && !field.checked;
      if (unticked || field.disabled) continue;
      const chosen = field.selectedOptions && [...field.selectedOptions].map((each) => each.value);
      for (const value of field.files ?? chosen ?? [field.value]) {
        data.append(field.name || field.id, value);
      }
    }
    return data;
  }

  function show(text) {
    document.getElementById("actlatch-banner")?.remove();
    const banner = document.createElement("div");
    Object.assign(banner, { id: "actlatch-banner", role: "alert", textContent: text });
    banner.style.cssText = style;
    // A popover is drawn above a modal dialog.
    banner.popover = "manual";
    (document.body ?? document.documentElement).append(banner);
    banner.showPopover();
  }

  function request(button, form) {
    const method = form && (button?.formMethod || ofForm("method", form));
    const action = button?.hasAttribute("formaction") && button.formAction;
    const url = form ? action || ofForm("action", form) : location.href;
    const owner = form ?? button.form;
    const fields = owner ? [...ofForm("elements", owner)] : [];
    const sent = (field) => field === button || !(field.disabled || field.matches(BUTTONS));
    return [
      ["method", form ? method.toUpperCase() : "CLICK"],
      ["url", url.split(/[?#]/)[0]],
      ...fields.filter((field) => field.name && sent(field)).map((field) => ["field", field.name]),
    ];
  }

  // Whether the press may go on. A final one needs the proxy's yes: silence holds it.
  function report(button, form, final, completes, type) {
    const label = (button && labels(button)[0]) ?? "";
    const last = form && [...ofForm("elements", form)].findLast(visible);
    const pairs = [["label", label], ["step", steps(button ?? last ?? form)[0] ?? ""]];
    if (final) pairs.push(["final", type], ...(completes ? request(button, form) : []));
    if (capture) (button ?? form).getRootNode().querySelectorAll(PASSWORDS).forEach(notePassword);
    const reply = ask("press", pairs);
    if (!final || reply.pass === true) return true;
    if (!completes) return false;
    show(reply.banner ?? `actlatch held the button \u201c${label}\u201d.`);
    try {
      if (capture) tell("values", pairs, values(button, form));
    } finally {
      // Whatever went wrong, the caller must still stop the press.
      return false;
    }
  }

  function stop(event) {
    event.stopImmediatePropagation();
    // To cancel an earlier event would cancel the click, which is what gets recorded.
    if (event.type === "click" || event.type === "submit") event.preventDefault();
  }

  let clicked = null;

  function onPress(event) {
    if (event instanceof KeyboardEvent && !["Enter", " "].includes(event.key)) return;
    const around = event.composedPath().filter((node) => node.matches?.(BUTTONS));
    const final = around.find(isFinal);
    const button = final ?? around[0];
    const click = event.type === "click";
    if (!button || !(final || click)) return;
    if (click) {
      clicked = button;
      setTimeout(() => (clicked = null));
    }
    const form = submits(button) ? button.form : null;
    // No click follows a key on a button that only has the role of one.
    const key = event.type === "keydown" && !button.matches("button, input, a[href]");
    if (!report(button, form, Boolean(final), click || key, event.type)) stop(event);
  }

  // With no button to go by, a form that shows a final button counts as that button.
  function maySubmit(form, submitter) {
    const shown = [...ofForm("elements", form), ...form.querySelectorAll(BUTTONS)];
    const candidates = submitter ? [submitter] : shown.filter((e) => e.matches(BUTTONS) && visible(e));
    const final = candidates.find(isFinal);
    return report(final ?? submitter ?? clicked, form, Boolean(final), true, "submit");
  }

  function listen() {
    for (const type of [...EARLY.split(" "), "click"]) addEventListener(type, onPress, true);
    for (const type of ["focusin", "input"]) addEventListener(type, onField, true);
    addEventListener("submit", onSubmit, true);
    // A popup's first page takes over the blank one's window, so this script is not run again, and
    // Chromium skips capturing there until a new listener asks for it. Bubbling covers the gap.
    addEventListener("submit", onSubmit);
    addEventListener("DOMContentLoaded", onParsed);
  }

  function onParsed() {
    addEventListener("click", () => {}, true);
  }

  const judged = new WeakSet();

  function onSubmit(event) {
    if (judged.has(event)) return;
    judged.add(event);
    if (event.target instanceof HTMLFormElement && !maySubmit(event.target, event.submitter)) {
      stop(event);
    }
  }

  listen();
  // document.open() removes every listener of the window.
  new MutationObserver(listen).observe(document, { childList: true });

  // A submit event does not leave its shadow root, and submit() fires none.
  const attachShadow = Element.prototype.attachShadow;
  Element.prototype.attachShadow = function (options) {
    const root = attachShadow.call(this, options);
    root.addEventListener("submit", onSubmit, true);
    if (root.mode === "closed") {
      for (const type of ["focusin", "input"]) root.addEventListener(type, onField, true);
      for (const type of [...EARLY.split(" "), "click"]) root.addEventListener(type, onPress, true);
    }
    return root;
  };
  HTMLFormElement.prototype.submit = function () {
    if (maySubmit(this, null)) submit.call(this);
  };

  // The proxy answers 403 to what it holds, and so may the site.
  new PerformanceObserver((list) => {
    for (const entry of list.getEntries()) {
      if (entry.responseStatus !== 403) continue;
      const { banner } = ask("held", { url: entry.name.split(/[?#]/)[0] });
      if (banner) show(banner);
    }
  }).observe({ type: "resource" });
});
