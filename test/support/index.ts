// Everything but createApp, which is in './app' because it loads Nest and the built library.
export { cleanUp, cleanupScope, onCleanup, runScript } from './cleanup';
export { host, reservePort } from './ports';
export { report, startProcess } from './process';
export { startProxy, type TcpProxy } from './proxy';
export { startCluster, startClusteredServer } from './redis/cluster';
export { findRedis, installFromConda } from './redis/find-redis';
export { startReplicated, startSentinel } from './redis/replication';
export { startQuorum, startRedis, startServers, type RedisServer } from './redis/server';
export { startTls } from './redis/tls';
export { aborted, blockEventLoop, gate, sleep, waitFor } from './waiting';
