import { focusManager, onlineManager } from '@tanstack/react-query';
import { useEffect, useEffectEvent, useRef, useState, useSyncExternalStore } from 'react';
import { withQuery } from './http.ts';
import { refresh } from './queries.ts';

const RECONNECT_MS = 1000;

const onVisibilityChange = (notify: () => void) => focusManager.subscribe(notify);
const onNetworkChange = (notify: () => void) => onlineManager.subscribe(notify);

export const useIsVisible = () => useSyncExternalStore(onVisibilityChange, () => focusManager.isFocused());

/** Follows server-sent events, from where it left off after any break. Gives whether it is broken now. */
export function useStream(path: string, eventType: string, onData: (data: string) => void): boolean {
  const [isBroken, setBroken] = useState(false);
  // A browser has six connections to an HTTP/1.1 host for all its tabs, so a hidden one gives its own back.
  const isVisible = useIsVisible();
  const isOnline = useSyncExternalStore(onNetworkChange, () => onlineManager.isOnline());
  const after = useRef('');
  const receive = useEffectEvent(({ data, lastEventId }: MessageEvent<string>) => {
    after.current = lastEventId;
    onData(data);
  });

  useEffect(() => {
    if (!isVisible) return undefined;
    let source: EventSource;
    let timer: number;
    function connect() {
      source = new EventSource(withQuery(`/v1${path}`, { after: after.current }));
      source.addEventListener(eventType, receive);
      source.onopen = () => setBroken(false);
      // Left to itself, EventSource gives up for good on a status such as a proxy's 502.
      source.onerror = () => {
        source.close();
        setBroken(true);
        // It does not say why it broke, and the cause may be that the sign-in ran out.
        void refresh('session');
        timer = window.setTimeout(connect, RECONNECT_MS);
      };
    }
    connect();
    return () => {
      source.close();
      clearTimeout(timer);
    };
    // A stream can die silently with its network, so it starts over when that changes.
  }, [path, eventType, isVisible, isOnline]);

  return isBroken;
}
