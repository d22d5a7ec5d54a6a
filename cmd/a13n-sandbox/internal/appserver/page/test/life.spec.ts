import { readFile } from "node:fs/promises";
import { expect } from "@playwright/test";
import { App, button, cli, inSandbox, inspect, names, openGate, openTab, screen, sh, test, type } from "./fixture";

test("a sandbox is made, used, reviewed, reset and deleted", async ({ page, app }) => {
  const dialog = page.getByRole("dialog");
  const received: Promise<string>[] = [];
  page.on("response", (response) => received.push(response.text().catch(() => "")));
  page.on("websocket", (socket) => socket.on("framereceived", ({ payload }) => received.push(Promise.resolve(payload.toString()))));

  await page.goto(app.at("/"));
  await expect(page.getByText("No sandboxes yet")).toBeVisible();
  await inspect(page, "empty");

  await test.step("the sheet shows what would be exposed", async () => {
    await page.getByRole("link", { name: "New sandbox" }).click();
    await dialog.getByLabel("Agent").selectOption("helper");
    await expect(dialog.getByText("HELPER_KEY is sent to model.test")).toBeVisible();
    await inspect(page, "new");
    await dialog.getByRole("radio", { name: "Read-write" }).check();
    await expect(dialog.getByRole("alert")).toContainText("Your SSH keys and cloud tokens become readable");
    await expect(button(dialog, "Create")).toBeDisabled();
    await inspect(page, "new-home");
    await dialog.getByRole("radio", { name: "Isolated" }).check();
    expect(await names()).toEqual([]);
  });

  await test.step("its set-up streams, and outlasts a reload", async () => {
    await button(dialog, "Create").click();
    await expect(dialog.getByText("Installing helper into the cache")).toBeVisible();
    await page.reload();
    await expect(dialog.getByText("Installing helper into the cache")).toBeVisible();
    await inspect(page, "setup");
    await openGate();
    await button(dialog, "Open it").click();
  });

  await test.step("the terminal joins the agent, and comes back with its screen", async () => {
    await type(page, "echo 'TAX = 0.2' >>cart.py; echo key=$HELPER_KEY.");
    await expect(screen(page)).toHaveText(/key=[^$]+\.\s*helper>/);
    await page.reload();
    await expect(screen(page)).toContainText("TAX = 0.2");
    await inspect(page, "terminal");
  });

  await test.step("a shell has the window's size, and each of its commands is a step", async () => {
    await page.getByRole("link", { name: "Shell" }).click();
    await expect(screen(page)).toHaveText(/[$#]\s*$/);
    await type(page, "rm README.md; echo gone$?");
    await expect(screen(page)).toContainText("gone0");
    await page.setViewportSize({ width: 700, height: 760 });
    await type(page, "until [ $(stty size | cut -d' ' -f2) -lt 99 ]; do sleep .1; done; exit 7");
    await expect(page.getByText("The shell has ended: exit code 7")).toBeVisible();
    await page.setViewportSize({ width: 1280, height: 760 });
  });

  await test.step("a step is seen and undone", async () => {
    await openTab(page, "Steps");
    await page.getByRole("link", { name: "rm README.md" }).click();
    await expect(page.locator(".line.removed")).toContainText("# Shop");
    await page.getByRole("link", { name: "TAX = 0.2" }).click();
    await expect(page.locator(".line.added .hljs-number")).toHaveText("0.2");
    await button(page, "Undo to here").click();
    await expect(page.getByRole("link", { name: "rm README.md" })).toContainText("Undone");
    expect(await inSandbox("shop", "cat README.md")).toBe("# Shop\n");
    await inspect(page, "steps");
  });

  await test.step("only the chosen change is applied", async () => {
    await inSandbox("shop", "echo draft >notes.txt; mkdir .vscode; echo {} >.vscode/tasks.json");
    await openTab(page, "Changes");
    await expect(page.getByText("Held back: tools run it unasked")).toBeVisible();
    await inspect(page, "changes");
    await page.getByLabel("Choose notes.txt").uncheck();
    await button(page, "Apply 1 file").click();
    await expect(page.getByText("Applied 1 file")).toBeVisible();
    await expect(page.getByLabel("Choose notes.txt")).not.toBeChecked();
    expect(await sh("ls -A; tail -n 1 cart.py")).toBe(".git\nREADME.md\ncart.py\nTAX = 0.2\n");
  });

  await test.step("a host is approved", async () => {
    await openTab(page, "Network");
    const fetched = inSandbox("shop", "curl -fsS https://docs.test/hello/");
    await button(page, "Always allow").click();
    expect(await fetched).toContain("hello");
    await expect(page.getByRole("region", { name: "What it may reach" })).toContainText("docs.test");
    await expect(button(page, "Always allow")).toBeHidden();
    await button(page, "Deny docs.test").first().click();
    await expect(page.getByRole("region", { name: "What it may reach" })).toContainText(/denied\s*docs.test/);
    await expect(inSandbox("shop", "curl -fsS https://docs.test/hello/")).rejects.toThrow();
  });

  await test.step("reset and delete say what is lost", async () => {
    await openTab(page, "Overview");
    await button(page, "Reset").click();
    await expect(dialog).toContainText("its files and steps are lost");
    await inspect(page, "reset");
    await button(dialog, "Reset").click();
    await expect(dialog).toBeHidden();
    expect(await inSandbox("shop", "ls -A")).toBe(".git\nREADME.md\ncart.py\n");

    await button(page, "Delete").click();
    await expect(button(dialog, "Cancel")).toBeFocused();
    await page.keyboard.press("Escape");
    await expect(dialog).toBeHidden();
    await button(page, "Delete").click();
    await expect(dialog).toContainText("with its processes, files and checkpoints");
    await inspect(page, "delete");
    await button(dialog, "Delete").click();
    await expect(page.getByText("No sandboxes yet")).toBeVisible();
    expect(await names()).toEqual([]);
  });

  await page.close();
  const all = (await Promise.all(received)).join();
  expect(all).toContain("HELPER_KEY");
  expect(all).not.toContain("the-value-of-the-key");
});

test("rows follow the command line, and a question is shown until it is answered", async ({ page, app }) => {
  await page.goto(app.at("/"));
  await expect(page.getByText("No sandboxes yet")).toBeVisible();
  await cli("create", "asker", "--image", "host", "--copy", ".", "--ask=30m", "--allow-host", "docs.test", "--publish", "8080:3000");
  await cli("create", "trusted", "--image", "host", "--home-mount", "ro", "--network", "open", "--yes");
  await expect(page.getByRole("link", { name: "trusted" })).toContainText(/Reads your home.*Open network.*running.*MiB/);
  await cli("stop", "trusted");
  await expect(page.getByRole("link", { name: "trusted" })).toContainText("stopped");
  const refused = expect(inSandbox("asker", "curl -fsS https://docs.test/hello/; curl -fsS https://other.test/hello/")).rejects.toThrow();
  await expect(page.getByRole("link", { name: "asker" })).toContainText(/Isolated.*1 question/);
  await inspect(page, "list");

  await page.getByRole("link", { name: "asker" }).click();
  await expect(button(page, "Allow once")).toBeEnabled();
  await openTab(page, "Network");
  await expect(page.getByRole("link", { name: "http://127.0.0.1:8080/" })).toHaveAttribute("rel", "noopener noreferrer");
  await expect(button(page, "Deny docs.test").first()).toBeVisible();
  await inspect(page, "network");
  await button(page.getByRole("region", { name: "Waiting for you" }), "Deny").click();
  await refused;
  await expect(page.locator(".decision", { hasText: "other.test" }).first()).toContainText("Denied");

  await cli("stop", "asker");
  await expect(page.getByText("is not open now")).toBeVisible();

  await page.goto(app.at("/sandbox/files?name=trusted"));
  await expect(page.getByText("This sandbox has stopped")).toBeVisible();
  await inspect(page, "stopped");
  await button(page, "Start").click();
  await expect(page.getByText("This folder is empty")).toBeVisible();
});

test("files go in and out, and a checkpoint is rolled back to and forked", async ({ page, app }) => {
  const dialog = page.getByRole("dialog");
  await cli("create", "..", "--image", "host", "--copy", ".");
  await page.goto(app.at("/sandbox/overview?name=.."));
  await page.getByLabel("The checkpoint’s tag").fill("clean");
  await page.keyboard.press("Enter");
  await expect(button(page, "Roll back to clean")).toBeVisible();
  await inspect(page, "overview");

  await openTab(page, "Files");
  await expect(button(page, "Upload")).toBeVisible();
  const content = "print('uploaded')\n".repeat(100_000);
  const file = (name: string) => ({ name, mimeType: "text/plain", buffer: Buffer.from(content) });
  await page.locator("input[type=file]").setInputFiles([file("new.py"), file("cart.py")]);
  await expect(dialog).toContainText("The sandbox has cart.py already");
  expect(await inSandbox("..", "grep -l uploaded *")).toBe("new.py\n");
  await inspect(page, "replace");
  await button(dialog, "Replace").click();
  await expect(dialog).toBeHidden();
  await expect(page.getByRole("link", { name: "new.py" })).toBeVisible();
  await inspect(page, "files");
  await page.getByRole("link", { name: "cart.py" }).click();
  await expect(page.locator(".line").first()).toContainText("print('uploaded')");
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByRole("button", { name: "Download" }).click()]);
  expect([download.suggestedFilename(), (await readFile(await download.path(), "utf8")) === content]).toEqual(["cart.py", true]);

  await openTab(page, "Overview");
  await button(page, "Roll back to clean").click();
  await inspect(page, "rollback");
  await button(dialog, "Roll back").click();
  await expect(page.getByText("The sandbox was rolled back")).toBeVisible();
  expect(await inSandbox("..", "ls")).toBe("README.md\ncart.py\n");
  await button(page, "Fork").click();
  await dialog.getByLabel("The fork’s name").fill("twin");
  await inspect(page, "fork");
  await button(dialog, "Fork").click();
  await expect(page.getByRole("heading", { name: "twin" })).toBeVisible();
  expect(await names()).toEqual(["..", "twin"]);
});

test("attempts stand side by side, and an apply explains what stops it", async ({ page, app }) => {
  const dialog = page.getByRole("dialog");
  await cli("run", "--attempts", "2", "--", "sh", "-c", 'echo "# Try $A13N_SANDBOX_ATTEMPT" >README.md; echo {} >.mcp.json');
  await page.goto(app.at("/sandbox/attempts?name=shop-try-1"));
  await expect(page.getByRole("region", { name: "shop-try-2" })).toContainText("2 files changed");
  await page.getByLabel("A command to run in each").fill("grep 2 README.md");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("region", { name: "shop-try-1" })).toContainText("exit code 1");
  await expect(page.getByRole("region", { name: "shop-try-2" })).toContainText(/succeeded.*# Try 2/);
  await inspect(page, "attempts");

  await page.getByRole("region", { name: "shop-try-2" }).getByRole("link", { name: "README.md" }).click();
  await expect(page.locator(".line.added")).toContainText("# Try 2");
  await inSandbox("shop-try-2", "echo unread >>README.md");
  await expect(button(page, "Show the latest")).toBeVisible();
  await button(page, "Apply 1 file").click();
  await expect(page.getByRole("alert")).toContainText("Nothing was applied");
  await button(page, "Show the latest").click();
  await expect(page.locator(".line.added").last()).toContainText("unread");

  await sh("echo '# Mine' >README.md");
  await page.getByLabel("Choose .mcp.json").check();
  await button(page, "Apply 2 files").click();
  await inspect(page, "held");
  await button(dialog, "Apply them too").click();
  await expect(page.getByRole("dialog", { name: "Nothing was applied" })).toContainText("README.md: changed on both sides");
  await inspect(page, "conflict");
  expect(await sh("ls -A; cat README.md")).toBe(".git\nREADME.md\ncart.py\n# Mine\n");
  await button(dialog, "Apply with markers").click();
  await expect(page.getByText("has markers for you to resolve")).toBeVisible();
  await inspect(page, "applied");
  expect(await sh("cat .mcp.json README.md")).toMatch(/^{}\n<<<<<<< yours/);
  await button(page, "Take that back").click();
  await expect(page.getByText("2 files changed")).toBeVisible();
  expect(await sh("cat README.md")).toBe("# Mine\n");
});

test("an undo asks before it ends a writer, and a damaged sandbox says why and can be deleted", async ({ page, app }) => {
  const dialog = page.getByRole("dialog");
  await cli("create", "box", "--image", "host", "--copy", ".");
  await inSandbox("box", "exec 3>>cart.py; echo more >&3; sleep infinity >/dev/null 2>&1 &");
  await page.goto(app.at("/sandbox/steps?name=box"));
  await button(page, "Undo this step").click();
  await expect(dialog).toContainText("cart.py open for writing");
  await inspect(page, "busy");
  await button(dialog, "End them and undo").click();
  await expect(button(page, "Redo to here")).toBeVisible();
  expect(await inSandbox("box", "cat cart.py")).not.toContain("more");

  await openTab(page, "Overview");
  await button(page, "Stop").click();
  await inspect(page, "stop");
  await button(dialog, "Stop").click();
  await expect(dialog).toBeHidden();
  await sh("for record in ~/.local/share/a13n-sandbox/sandboxes/box-*/record.json; do echo { >$record; done");
  await expect(page.getByRole("alert")).toContainText("can only be deleted");
  await inspect(page, "damaged");
  await button(page, "Delete").click();
  await button(dialog, "Delete").click();
  await expect(page.getByText("No sandboxes yet")).toBeVisible();
  await page.goBack();
  await expect(page.getByText("There is no sandbox named box")).toBeVisible();
  await inspect(page, "gone");
});

test("a sandbox needs no project, and its shell outlasts the server", async ({ page, app }) => {
  const dialog = page.getByRole("dialog");
  await page.goto(app.at("/new"));
  await dialog.getByLabel("Project").fill("");
  await dialog.getByLabel("Name").fill("box");
  await expect(dialog.getByRole("definition").first()).toHaveText("none");
  await button(dialog, "Create").click();
  await button(dialog, "Open it").click();
  await type(page, "kept=$((6 * 7)); echo set$?");
  await expect(screen(page)).toContainText("set0");
  await app.stop();
  await expect(page.getByText("The connection is lost")).toBeVisible();
  await inspect(page, "lost");

  const next = await App.start();
  await page.goto(next.at("/sandbox/terminal?name=box"));
  await expect(screen(page)).toContainText("set0");
  await type(page, "echo is$kept");
  await expect(screen(page)).toContainText("is42");
  await next.stop();
});
