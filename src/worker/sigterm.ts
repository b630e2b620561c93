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
  const isOursToEnd = process.listenerCount('SIGTERM') === 1;
  void Promise.allSettled([...closers].map((close) => close())).then(() => {
    if (isOursToEnd) process.kill(process.pid, 'SIGTERM');
  });
}
