// The theme's menu button is a label, which a keyboard cannot reach without a tabindex.
const menuButton = document.querySelector('.md-header__button[for="__drawer"]');
const drawer = document.getElementById("__drawer");
const menu = document.querySelector(".md-nav--primary > .md-nav__list");
menu.tabIndex = -1;
Object.assign(menuButton, { tabIndex: 0, role: "button", ariaLabel: "Menu", ariaExpanded: false });

drawer.addEventListener("change", () => {
  menuButton.ariaExpanded = drawer.checked;
  if (drawer.checked) menu.focus();
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && drawer.checked) {
    drawer.click();
    menuButton.focus();
  }
});
