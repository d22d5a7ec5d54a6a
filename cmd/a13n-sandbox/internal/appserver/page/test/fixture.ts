import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import AxeBuilder from "@axe-core/playwright";
import { test as base, expect, type Locator, type Page } from "@playwright/test";

// test/app makes the account, its agent "helper" and the mock network.
const account = JSON.parse(process.env.SANDBOX_TEST_ACCOUNT ?? "") as { id: number; home: string; cli: string; env: string[] };
const env = Object.fromEntries(account.env.map((variable) => variable.split(/=(.*)/s, 2) as [string, string]));

export const home = account.home;
export const project = `${home}/shop`;
const asUser = { uid: account.id, gid: account.id, cwd: project, env };

/** Runs the command line in the project. */
export async function cli(...args: string[]): Promise<string> {
  return (await promisify(execFile)(account.cli, args, asUser)).stdout;
}

export function inSandbox(name: string, script: string): Promise<string> {
  return cli("exec", name, "--", "/bin/sh", "-ec", script);
}

/** Runs a script as the user, in the project. */
export async function sh(script: string, cwd = project): Promise<string> {
  return (await promisify(execFile)("/bin/sh", ["-ec", script], { ...asUser, cwd, env: { ...env, PATH: "/usr/bin:/bin" } })).stdout;
}

export async function names(): Promise<string[]> {
  return (JSON.parse(await cli("list", "--json")) as { name: string }[]).map(({ name }) => name);
}

/** Lets the set-up that waits, or the next, go on. */
export async function openGate(): Promise<void> {
  expect((await fetch("http://gate.test/open")).ok).toBe(true);
}

/** One run of a13n-sandbox ui. */
export class App {
  private constructor(
    private readonly process: ChildProcess,
    readonly link: URL,
  ) {}

  static async start(args = ["--no-open"], variables: Record<string, string> = {}): Promise<App> {
    const child = spawn(account.cli, ["ui", ...args], { ...asUser, env: { ...env, ...variables }, stdio: ["ignore", "pipe", "pipe"] });
    let complaints = "";
    child.stderr.on("data", (text: Buffer) => (complaints += text.toString()));
    for await (const line of createInterface(child.stdout)) return new App(child, new URL(line));
    throw new Error(`ui has ended: ${complaints}`);
  }

  /** Returns the address of a view, with the token. */
  at(view: string): string {
    return this.link.origin + view + this.link.hash;
  }

  async stop(): Promise<void> {
    if (this.process.kill("SIGINT")) expect(await once(this.process, "exit")).toEqual([0, null]);
  }
}

/** Each test starts with a project and no sandbox. It fails if the page throws, breaks its policy, or asks another origin. */
export const test = base.extend<{ app: App }>({
  app: async ({ page }, use) => {
    await sh("rm -rf shop; mkdir shop; cd shop; git init -q; printf 'def total(prices):\\n    return sum(prices)\\n' >cart.py; echo '# Shop' >README.md", home);
    const app = await App.start();
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => /Content.Security.Policy|Trusted/.test(message.text()) && faults.push(message.text()));
    page.on("request", (request) => new URL(request.url()).hostname !== app.link.hostname && faults.push(request.url()));
    await use(app);
    await app.stop();
    const left = await names();
    if (left.length > 0) await cli("delete", "--yes", "--", ...left);
    expect(faults).toEqual([]);
  },
});

export function button(within: Page | Locator, name: string): Locator {
  return within.getByRole("button", { name, exact: true });
}

/** Returns once the view has loaded, so that nothing moves under the next click. */
export async function openTab(page: Page, name: string): Promise<void> {
  const tab = page.getByRole("navigation", { name: "Views" }).getByRole("link", { name });
  await tab.click();
  await expect(tab).toHaveAttribute("aria-current", "page");
  await expect(page.locator(".pending[role=status]")).toHaveCount(0);
}

export function screen(page: Page): Locator {
  return page.locator(".xterm-rows");
}

/** Waits for a prompt, and types a line. */
export async function type(page: Page, line: string): Promise<void> {
  await expect(screen(page)).toHaveText(/[$#>]\s*$/);
  await page.locator(".xterm").click();
  await page.keyboard.type(`${line}\n`);
}

async function seriousFindings(page: Page, onlyColours: boolean): Promise<string[]> {
  const axe = new AxeBuilder({ page }).setLegacyMode();
  const { violations } = await (onlyColours ? axe.withRules("color-contrast") : axe).analyze();
  return violations.filter(({ impact }) => impact === "serious" || impact === "critical").flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
}

/** Has axe look at what the page shows, in both themes. With SANDBOX_TEST_PICTURES it saves pictures there, of a narrow window too. */
export async function inspect(page: Page, name: string): Promise<void> {
  const pictures = process.env.SANDBOX_TEST_PICTURES;
  for (const colorScheme of ["dark", "light"] as const) {
    await page.emulateMedia({ colorScheme });
    // What changes while axe looks at it can seem wrong. A real fault stays.
    await expect.poll(() => seriousFindings(page, colorScheme === "dark"), { message: `${name}, ${colorScheme}` }).toEqual([]);
    if (pictures) await page.screenshot({ path: `${pictures}/${name}-${colorScheme}.png` });
  }
  const usual = page.viewportSize();
  if (pictures && usual) {
    await page.setViewportSize({ width: 400, height: usual.height });
    await page.screenshot({ path: `${pictures}/${name}-narrow.png` });
    await page.setViewportSize(usual);
  }
}
