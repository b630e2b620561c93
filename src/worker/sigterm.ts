type Close = () => Promise<void>;

const closers = new Set<Close>();

/** Closes a worker when the process gets SIGTERM, until the returned function is called. */
export function closeOnSigterm(close: Close): () => void {
  // First in line, to count the application's own listeners before any `once` removes itself.
  if (closers.size === 0) process.prependListener('SIGTERM', onSigterm);
  closers.add(close);
  return () => {
    if (closers.delete(close) && closers.size === 0) process.off('SIGTERM', onSigterm);
  };
}

function onSigterm(): void {
  // Listening for a signal turns off its default. If nobody else listens, that is ours to restore.
  const isOursToEnd = process.listenerCount('SIGTERM') - signalExitListeners() === 1;
  void Promise.allSettled([...closers].map((close) => close())).then(() => {
    if (isOursToEnd) process.kill(process.pid, 'SIGTERM');
  });
}

/** Many packages load signal-exit, which only ends the process if it is the last listener, just as we do. */
function signalExitListeners(): number {
  const emitters = [
    Reflect.get(globalThis, Symbol.for('signal-exit emitter')),
    Reflect.get(process, '__signal_exit_emitter__'),
  ];
  return (emitters as ({ count?: number } | undefined)[]).reduce(
    (sum, emitter) => sum + (emitter?.count ?? 0),
    0,
  );
}
