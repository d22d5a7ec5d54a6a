import { defineConfig } from "vite";

export default defineConfig({
  logLevel: "warn",
  build: {
    outDir: "../built/page",
    emptyOutDir: true,
    // The content security policy allows no data: address.
    assetsInlineLimit: 0,
    // The first that have light-dark(), which is then left as it is.
    cssTarget: ["chrome123", "firefox120", "safari17.5"],
    // One file from the loopback is quicker than several.
    chunkSizeWarningLimit: 1024,
    license: { fileName: "assets/licenses.md" },
  },
});
