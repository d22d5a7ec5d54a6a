import { expect, type Page } from "@playwright/test";
import { button, cli, inSandbox, sh, test } from "./fixture";

// Speed is held by what causes it: the elements that exist, and the bytes that are sent.
const mostElements = 1500;

/** Returns what tells the bytes of all answers to calls so far. */
function countBytes(page: Page): () => Promise<number> {
  const sizes: Promise<number>[] = [];
  page.on("requestfinished", (request) => request.url().includes("/api/") && sizes.push(request.sizes().then(({ responseBodySize }) => responseBodySize, () => 0)));
  return async () => (await Promise.all(sizes)).reduce((sum, size) => sum + size, 0);
}

async function expectAtEnd(page: Page, list: string, text: string): Promise<void> {
  const rows = page.getByRole("group", { name: list, exact: true });
  await expect(rows.getByRole("listitem").first()).toBeVisible();
  await rows.evaluate((element) => element.scrollTo({ top: element.scrollHeight }));
  await expect(rows.getByText(text, { exact: true })).toBeInViewport();
  expect(await page.locator("*").count()).toBeLessThan(mostElements);
}

test("500 sandboxes", async ({ page, app }) => {
  for (let number = 1000; number < 1500; number++) {
    await cli("create", `box-${number}`, "--image", "host", "--network", "none");
    if (number % 20 > 0) await cli("stop", `box-${number}`);
  }
  const bytes = countBytes(page);
  await page.goto(app.at("/"));
  await expectAtEnd(page, "Sandboxes", "box-1499");
  await page.waitForResponse((response) => response.url().endsWith("/api/list") && response.status() === 204);
  expect(await bytes()).toBeLessThan(250_000);
  await page.getByLabel("Filter").fill("1240");
  await expect(page.getByRole("listitem")).toContainText("MiB");
});

test("5,000 steps", async ({ page, app }) => {
  await cli("create", "box", "--image", "host", "--copy", ".");
  await inSandbox("box", 'for n in $(seq 5000); do echo $n >count; /run/a13n-envd/step --label "count to $n"; done');
  const bytes = countBytes(page);
  await page.goto(app.at("/sandbox/steps?name=box"));
  await expect(page.locator(".line.added code")).toHaveText("5000");
  await expectAtEnd(page, "Steps", "the start");
  expect(await bytes()).toBeLessThan(250_000);
});

test("a diff of 2,000 files, and of one file of 20 MB", async ({ page, app }) => {
  await cli("create", "box", "--image", "host", "--copy", ".");
  await inSandbox("box", "mkdir many; for n in $(seq 1000 2999); do echo $n >many/$n.txt; done; seq 1000000 3500000 >large.py; head -c 20000000 /dev/zero | tr '\\0' x >line.js");
  const bytes = countBytes(page);
  await page.goto(app.at("/sandbox/changes?name=box&file=large.py"));
  await expectAtEnd(page, "Diff", "3500000");
  await page.getByRole("link", { name: "line.js" }).click();
  await expect(page.getByRole("heading", { name: "line.js" })).toBeVisible();
  await expectAtEnd(page, "Diff", "No newline at end of file");
  await expectAtEnd(page, "Changed files", "2999.txt");
  expect(await bytes()).toBeLessThan(600_000);
  await button(page, "Apply 2,002 files").click();
  await expect(page.getByText("Applied 2,002 files")).toBeVisible();
  expect(await sh("ls many | wc -l")).toBe("2000\n");
});
