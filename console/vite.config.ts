import react from '@vitejs/plugin-react';
import { defineConfig } from 'vite';

export default defineConfig({
  plugins: [react()],
  logLevel: 'warn',
  build: {
    outDir: '../dist/console',
    emptyOutDir: true,
    // The server's CSP refuses data: URLs.
    assetsInlineLimit: 0,
    license: { fileName: 'assets/licenses.md' },
  },
});
