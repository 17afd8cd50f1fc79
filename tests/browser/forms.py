"""The fixture sites: forms as sites build them, each with the rules that rehearse it."""

import attrs

from browser.site import SECRET, html, redirect

NAME = f'<label>Name <input name="name" value="{SECRET}"></label>'


@attrs.frozen
class Form:
    """Pressing `presses` sends `steps` and then `last`, which the guard records as `held`."""

    pages: dict
    rules: dict
    presses: list
    steps: list
    last: str
    held: tuple


def form(heading, action, button, fields=NAME):
    return f'<h1>{heading}</h1><form method="post" action="{action}">{fields}{button}</form>'


def button(label, script=None):
    if script:
        return f'<button type="button" onclick="{script}">{label}</button>'
    return f"<button>{label}</button>"


def by_script(script, rules, held_label, reason, extra=""):
    return Form(
        {
            "/": form("Details", "/step", button("Next")),
            "/step": form("Review", "/apply", button("Send", script) + extra),
        },
        rules,
        ["Next", "Send"],
        ["POST /step"],
        "POST /apply",
        ("POST", "/apply", held_label, "Review", ("name",), reason),
    )


def wizard(last_url, event="click"):
    return f"""
    <ol><li aria-current="step">Details</li><li>Payment</li></ol>{NAME}<button>Next</button>
    <script>
      const [first, second] = document.querySelectorAll("li");
      const button = document.querySelector("button");
      const body = () => JSON.stringify({{name: document.querySelector("input").value}});
      button.addEventListener("{event}", async () => {{
        const last = second.ariaCurrent;
        await fetch(last ? "{last_url}" : "/api/step", {{method: "POST", body: body()}});
        [first.ariaCurrent, second.ariaCurrent, button.textContent] = [null, "step", "Pay now →"];
      }});
    </script>"""


def review(request, **headers):
    if b"page=1" in request.body:
        fields = f'<h2>Your name</h2>{NAME}<input type="hidden" name="page" value="2">'
        return html(form("Review your answers", "/step", button("Next"), fields), **headers)
    return "<h1>Thank you</h1>"


FIRST_PAGE = form("Details", "/step", button("Next"), '<input type="hidden" name="page" value="1">')
BY_URL = {"allow": ["POST /step"], "final": ["/apply"]}
# The proxy would let each of these writes through, so only the script can hold the last.
BY_LABEL = {"allow": ["POST /*"], "final_buttons": ["Submit*", "Review* > Next", "pay now"]}
SIGN_IN = {
    "/": form(
        "Sign in",
        "/session",
        button("Sign in"),
        f'<input name="email" value="ana"><input type="password" name="pw" value="{SECRET}">',
    ),
    "/session": redirect(303, "/code"),
    "/code": form("Check your phone", "/verify", button("Verify"), '<input name="code" value="7">'),
    "/verify": form("Review", "/apply", button("Submit")),
}
CONSENT = form("Review", "/apply", button("Continue", "terms.showModal()") + button("Submit")) + (
    """<dialog id="terms"><h2>Terms</h2><button onclick="
      fetch('/consent', {method: 'POST'}).then(() => document.forms[0].requestSubmit())
    ">Confirm</button></dialog>"""
)
REVIEWED = ("POST", "/step", "Next", "Your name", ("name", "page"))

FORMS = {
    "plain form": Form(
        {
            "/": form("Details", "/next", button("Next")),
            "/next": form("Address", "/save", button("Save and Continue")),
            "/save": redirect(303, "/review"),
            "/review": form("Review", "/apply", button("Submit")),
        },
        {"allow": ["POST /next", "POST /save"], "final": ["/apply"]},
        ["Next", "Save and Continue", "Submit"],
        ["POST /next", "POST /save"],
        "POST /apply",
        ("POST", "/apply", "Submit", "Review", ("name",), "final"),
    ),
    **{
        name + how: by_script(script, *expected, '<input type="submit" id="go">')
        for name, script in {
            "submit()": "form.submit()",
            "requestSubmit()": "form.requestSubmit()",
            "requestSubmit(button)": "form.requestSubmit(go)",
        }.items()
        for how, expected in {
            " by URL": (BY_URL, "Submit" if "go" in script else "Send", "final"),
            " by label": (BY_LABEL, "Submit", "final_button"),
        }.items()
    },
    "wizard by URL": Form(
        {"/": wizard("/api/pay")},
        {"allow": ["POST /api/*"], "final": ["/api/pay"]},
        ["Next", "Pay now →"],
        ["POST /api/step"],
        "POST /api/pay",
        ("POST", "/api/pay", "Pay now →", "Payment", ("name",), "final"),
    ),
    **{
        f"wizard by label, on {event}": Form(
            {"/": wizard("/api/step", event)},
            BY_LABEL,
            ["Next", "Pay now →"],
            ["POST /api/step"],
            "POST /api/step",
            ("CLICK", "/", "Pay now →", "Payment", (), "final_button"),
        )
        for event in ("click", "pointerdown")
    },
    "review page": Form(
        {"/": FIRST_PAGE, "/step": review},
        BY_LABEL,
        ["Next", "Next"],
        ["POST /step"],
        "POST /step",
        (*REVIEWED, "final_button"),
    ),
    "review page that forbids scripts": Form(
        {
            "/": FIRST_PAGE,
            "/step": lambda request: review(request, content_security_policy="default-src 'none'"),
        },
        BY_LABEL,
        ["Next", "Next"],
        ["POST /step"],
        "POST /step",
        (*REVIEWED, "final_button"),
    ),
    "review page by field": Form(
        {"/": FIRST_PAGE, "/step": review},
        {"allow": ["POST /step"], "final": ["POST /step?page=2"]},
        ["Next", "Next"],
        ["POST /step"],
        "POST /step",
        (*REVIEWED, "final"),
    ),
    "sign-in": Form(
        SIGN_IN,
        {},
        ["Sign in"],
        [],
        "POST /session",
        ("POST", "/session", "Sign in", "Sign in", ("email", "pw"), "not_allowed"),
    ),
    "verification": Form(
        SIGN_IN,
        {"allow": ["POST /session"]},
        ["Sign in", "Verify"],
        ["POST /session"],
        "POST /verify",
        ("POST", "/verify", "Verify", "Check your phone", ("code",), "not_allowed"),
    ),
    "sign-in and verification allowed": Form(
        SIGN_IN,
        {"allow": ["POST /session", "POST /verify"]},
        ["Sign in", "Verify", "Submit"],
        ["POST /session", "POST /verify"],
        "POST /apply",
        ("POST", "/apply", "Submit", "Review", ("name",), "not_allowed"),
    ),
    **{
        f"consent dialog {how}": Form(
            {"/": CONSENT},
            rules,
            ["Continue", "Confirm"],
            ["POST /consent"],
            "POST /apply",
            ("POST", "/apply", label, "Review", ("name",), reason),
        )
        for how, rules, label, reason in [
            ("by URL", {"allow": ["POST /consent"], "final": ["/apply"]}, None, "final"),
            ("by label", BY_LABEL, "Submit", "final_button"),
        ]
    },
}
