import { EventEmitter, on, once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

/** A loopback stand-in for someone else's service. `next()` gives its requests in order, however late it is called. */
export async function startEndpoint(cleanUp, respond = (response) => response.end()) {
  const arrivals = new EventEmitter();
  const queue = on(arrivals, 'request');
  const requests = [];
  const server = createServer((request, response) => {
    void text(request).then((body) => {
      requests.push({ path: request.url, headers: request.headers, body });
      arrivals.emit('request', requests.at(-1));
      respond(response, requests.length);
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  cleanUp(() => server.close().closeAllConnections());
  return {
    url: `http://127.0.0.1:${server.address().port}/hook`,
    requests,
    next: async () => (await queue.next()).value[0],
  };
}
