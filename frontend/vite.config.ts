import tailwind from "@tailwindcss/vite";
import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";

const service = process.env.DEPUTIZE_URL ?? "http://127.0.0.1:8700";

export default defineConfig(({ command }) => ({
  base: command === "build" ? "./" : "/",
  plugins: [react(), tailwind()],
  resolve: { tsconfigPaths: true },
  build: {
    outDir: "../app/console",
    emptyOutDir: true,
    assetsInlineLimit: 0, // The Content-Security-Policy admits no inlined font.
    reportCompressedSize: false,
    rolldownOptions: { output: { codeSplitting: { groups: [{ name: "deputize", test: /clients.typescript/ }] } } },
  },
  server: { host: "127.0.0.1", proxy: { "/v1": service } },
  logLevel: command === "build" ? "warn" : "info",
}));
