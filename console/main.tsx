import '@fontsource-variable/inter/wght.css';
import { QueryClientProvider } from '@tanstack/react-query';
import { StrictMode } from 'react';
import { createRoot } from 'react-dom/client';
import { queries } from './api/queries.ts';
import { takeTokenFromAddress } from './api/session.ts';
import { App } from './app.tsx';
import './styles/base.css';
import './styles/controls.css';
import './styles/shell.css';
import './styles/call.css';
import './styles/turn.css';
import './styles/pages.css';

takeTokenFromAddress();
addEventListener('hashchange', takeTokenFromAddress);

createRoot(document.getElementById('root') as HTMLElement).render(
  <StrictMode>
    <QueryClientProvider client={queries}>
      <App />
    </QueryClientProvider>
  </StrictMode>,
);
