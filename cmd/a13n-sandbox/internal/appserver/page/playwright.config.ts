import { execFileSync } from "node:child_process";
import { defineConfig } from "@playwright/test";

// The times only turn a hang into a failure.
export default defineConfig({
  testDir: "test",
  outputDir: "../../../../../.cache/app",
  workers: 1,
  reporter: "list",
  timeout: 15 * 60_000,
  expect: { timeout: 120_000 },
  use: {
    actionTimeout: 120_000,
    viewport: { width: 1280, height: 760 },
    locale: "en-GB",
    launchOptions: {
      executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
      args: ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
    },
  },
});
