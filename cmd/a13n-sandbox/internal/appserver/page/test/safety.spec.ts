import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { expect } from "@playwright/test";
import { App, button, cli, home, inSandbox, inspect, names, openGate, openTab, screen, sh, test, type } from "./fixture";

const markup = "<img src=x onerror=alert(1)>";

test("markup and escapes in a name, a file and a terminal stay text", async ({ page, app, context }) => {
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  await cli("create", markup, "--image", "host", "--copy", ".");
  await inSandbox(markup, `printf '${markup}\\033[2J\\342\\200\\256end\\n' >"$(printf '${markup}\\033[31m.html')"`);
  const [name, content] = [`${markup}^[[31m.html`, `${markup}^[[2J<U+202E>end`];
  const expectNoImage = () => expect(page.locator("main img")).toHaveCount(0);

  await page.goto(app.at("/"));
  await page.getByRole("link", { name: markup }).click();
  await expect(page.getByRole("heading", { level: 1 })).toHaveText(markup);
  for (const tab of ["Steps", "Changes", "Files"]) {
    await openTab(page, tab);
    await page.locator(tab === "Files" ? ".entry" : ".file-row a", { hasText: name }).click();
    await expect(page.locator(".line code").last()).toHaveText(content);
    await expectNoImage();
  }
  await inspect(page, "file");

  const [offer, download] = await Promise.all([page.waitForResponse("**/api/download"), page.waitForEvent("download"), page.getByRole("button", { name: "Download" }).click()]);
  await download.path();
  expect((await fetch(download.url())).status, "its address works once").toBe(401);
  const { result } = (await (await page.request.fetch(offer.request(), { headers: await offer.request().allHeaders() })).json()) as { result: string };
  const { headers } = await fetch(app.link.origin + result);
  expect([headers.get("Content-Type"), headers.get("Content-Disposition")?.split(";")[0]]).toEqual(["application/octet-stream", "attachment"]);

  await openTab(page, "Terminal");
  await page.evaluate(() => navigator.clipboard.writeText("mine"));
  await type(page, String.raw`clear; printf '\033]52;c;dGhlaXJz\a\033]8;;http://x.test/\alink\033]8;;\a%s\n' '${markup}'`);
  await expect(screen(page)).toContainText(`link${markup}`);
  expect(await page.evaluate(() => navigator.clipboard.readText())).toBe("mine");
  await expect(page.locator(".xterm-rows [class*=underline]")).toHaveCount(0);
  await expectNoImage();
});

test("a set-up's log stays text, a cancel leaves nothing, and a failure keeps the log", async ({ page, app }) => {
  const dialog = page.getByRole("dialog");
  const line = dialog.getByText(`Reading ${markup} ^[[31mlists`);
  const create = async () => {
    await page.getByRole("link", { name: "New sandbox" }).click();
    await dialog.getByLabel("Start from").selectOption("blank");
    await button(dialog, "Create").click();
    await expect(line).toBeVisible();
  };
  await page.goto(app.at("/"));
  await create();
  await openGate();
  await expect(dialog.getByRole("alert")).toContainText("did not build");
  await button(dialog, "Close").click();
  await page.getByRole("link", { name: "Show its output" }).click();
  await expect(line).toBeVisible();
  await expect(dialog.getByText("E: no mirror")).toBeVisible();
  await expect(page.locator("main img")).toHaveCount(0);
  await inspect(page, "failed");

  await button(dialog, "Try again").click();
  await expect(button(dialog, "Cancel set-up")).toBeVisible();
  await expect(line).toBeVisible();
  await button(dialog, "Cancel set-up").click();
  await expect(dialog).toBeHidden();
  await expect(page.getByRole("link", { name: "Show its output" })).toHaveCount(0);
  expect(await names()).toEqual([]);
  expect(await sh("ls -A .local/share/a13n-sandbox/sandboxes || true", home)).toBe("");
});

test("a page on another local port gets no token and no answer", async ({ page, app, context }) => {
  await cli("create", "box", "--image", "host", "--network", "none");
  await page.goto(app.at("/"));
  await expect(page.getByText("Isolated")).toBeVisible();
  expect(page.url(), "the token has left the address").toBe(`${app.link.origin}/`);
  const token = app.link.hash.replace("#token=", "");

  let heard = "";
  const server = createServer((request, response) => {
    heard += JSON.stringify(request.headers);
    response.end("another page");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const other = await context.newPage();
  await other.goto(`http://127.0.0.1:${(server.address() as AddressInfo).port}/`);
  // It is given the token, to show that its origin alone is enough to be refused.
  const got = await other.evaluate(async ({ origin, token }) => {
    const body = JSON.stringify({ name: "box" });
    const outcome = (sent: Promise<Response>) => sent.then(({ ok }) => ok, () => false);
    const socket = new WebSocket(`${origin.replace("http", "ws")}/api/terminal`, ["terminal", `token.${token}`]);
    const opened = new Promise((resolve) => (socket.onopen = socket.onerror = ({ type }: Event) => resolve(type === "open")));
    return [
      localStorage.length > 0 || document.cookie !== "",
      await outcome(fetch(`${origin}/api/delete`, { method: "POST", body, headers: { Authorization: `Bearer ${token}` } })),
      await outcome(fetch(`${origin}/api/delete`, { method: "POST", body, mode: "no-cors", credentials: "include" })),
      await opened,
    ];
  }, { origin: app.link.origin, token });
  expect(got).toEqual([false, false, false, false]);
  expect(heard).not.toContain(token);
  expect(await names()).toEqual(["box"]);
  server.close();

  await other.goto(`${app.link.origin}/#token=wrong`);
  await expect(other.getByText("Isolated"), "a wrong link locks no tab out").toBeVisible();
});

test("the browser is started with a code that works once, and without it the page shows nothing", async ({ page, app, browser }) => {
  await page.goto(app.link.origin);
  await expect(page.getByText("This page needs its token")).toBeVisible();
  await inspect(page, "refused");

  await sh(`printf '#!/bin/sh\\necho "$@" >~/opened\\n' >browser; chmod +x browser; : >opened`, home);
  const opening = await App.start([], { BROWSER: `${home}/browser` });
  const opened = () => readFile(`${home}/opened`, "utf8");
  await expect.poll(opened).toMatch(/#code=\w+\n$/);
  expect(await opened()).not.toContain(opening.link.hash.replace("#token=", ""));
  await page.goto(await opened());
  await expect(page.getByText("No sandboxes yet")).toBeVisible();
  const late = await browser.newPage();
  await late.goto(await opened());
  await expect(late.getByText("This page needs its token")).toBeVisible();
  await late.close();
  await opening.stop();
});
