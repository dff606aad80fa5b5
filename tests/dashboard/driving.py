"""Using the dashboard in a browser. The benchmarks use these too."""

_IDLE = """() => document.querySelector('.stApp')?.dataset.testScriptState === 'notRunning'
    && document.querySelector('.st-key-navigation')
    && !document.querySelector('[data-testid=stProgress]')"""


def await_idle(page, **settings):
    """Until the page is drawn and has no work in the background."""
    page.wait_for_function(_IDLE, **settings)


def await_frame(page, name=None):
    page.locator(f".viewer[data-frame='{name}']" if name else ".viewer[data-frame]").wait_for()


def go_to(page, title):
    page.locator(".st-key-navigation").get_by_role("link", name=title, exact=True).click()
    page.locator(".st-key-here").get_by_role("link", name=title, exact=True).wait_for()


def pick(page, label, option):
    """From a selectbox."""
    box = page.get_by_role("combobox", name=label)
    box.click()
    box.fill(option)
    page.get_by_role("option", name=option, exact=True).click()


def press(page, option):
    """On a segmented control."""
    page.get_by_role("radio", name=option, exact=True).click()


def figure(page, task, name, row="frame"):
    return page.locator(f".card[data-task={task}] tr.{row} td[data-figure={name}]")


def picture(page):
    return page.locator(".stage canvas").first.evaluate("canvas => canvas.toDataURL()")
