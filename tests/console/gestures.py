"""What a person does with buttons and menus."""


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).click()


async def choose(page, menu, item):
    await page.get_by_role("button", name=menu).click()
    await page.get_by_role("menuitem", name=item).click()
