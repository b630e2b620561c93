FROM node:24-slim AS build
WORKDIR /app
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund

FROM node:24-slim
WORKDIR /app
ENV NODE_ENV=production
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY --from=build /app/examples/support-desk examples/support-desk
USER node
EXPOSE 7447
# Not through npm or a shell, so that SIGTERM reaches the worker.
ENTRYPOINT ["node", "dist/cli/main.js"]
CMD ["--help"]
