"""Reading a report in a browser."""

import numpy as np

PATIENCE = 180_000  # Milliseconds. It bounds only a test that fails, so a busy machine fails none.

# For each table in view, once scrolled to its end and part of the way back: whether an edge cuts a
# cell, and whether the row's name is still there.
CUT = """async () => {
    const found = [];
    for (const box of [...document.querySelectorAll(".scroll")].filter((one) => one.offsetHeight)) {
        for (const left of [0, 1e4, 130]) {
            box.scrollTo({ left });
            await new Promise(requestAnimationFrame);
            const cells = [...box.querySelector("tbody tr").cells];
            const [edges, name, ...rest] = [box, ...cells].map((e) => e.getBoundingClientRect());
            const cuts = (x) => rest.some(({ left, right }) => left < x - 2 && x + 2 < right);
            found.push([cuts(name.right) || cuts(edges.right), name.left === edges.left]);
        }
    }
    return found;
}"""


def mapped_goal(page, side):
    """The goal distribution that a map's circles show."""
    radii = page.locator(f"{side} .mass").evaluate_all("(c) => c.map((e) => e.r.baseVal.value)")
    return np.square(radii) / np.square(radii).sum()


def chosen(menu):
    return menu.evaluate("(menu) => menu.selectedOptions[0].text")


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


def on_a_phone(page, report):
    """Open a report at 390 px, check that it fits with no number cut, and count its tables."""
    page.set_viewport_size({"width": 390, "height": 844})
    page.goto(report.as_uri())
    page.evaluate("async () => { for (const _ of 'abc') await new Promise(requestAnimationFrame) }")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    found = page.evaluate(CUT)
    assert all(one == [False, True] for one in found)
    return len(found) // 3
