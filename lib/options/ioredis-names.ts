// The option names of ioredis 5 and 6. It ignores any other, so a mistyped `host` would mean localhost.
const names = (text: string): ReadonlySet<string> => new Set(text.trim().split(/\s+/));

const COMMON = `keyPrefix showFriendlyErrorStack enableOfflineQueue enableReadyCheck lazyConnect natMap scripts
  enableAutoPipelining autoPipeliningIgnoredCommands himportFieldsets`;

export const REDIS_OPTION_NAMES = names(`${COMMON}
  host port path family db username password tls Connector connectionName disableClientInfo clientInfoTag
  keepAlive noDelay protocol replyMapping stringNumbers readOnly monitor offlineQueue commandQueue
  connectTimeout disconnectTimeout commandTimeout socketTimeout blockingTimeout blockingTimeoutGrace
  retryStrategy reconnectOnError maxRetriesPerRequest maxLoadingRetryTime autoResubscribe
  autoResendUnfulfilledCommands maintNotifications maintEndpointType maintRelaxedCommandTimeout
  maintRelaxedSocketTimeout name role sentinels sentinelUsername sentinelPassword sentinelTLS
  enableTLSForSentinelMode sentinelRetryStrategy sentinelReconnectStrategy sentinelCommandTimeout
  sentinelMaxConnections updateSentinels preferredSlaves failoverDetector`);

export const CLUSTER_OPTION_NAMES = names(`${COMMON}
  redisOptions clusterRetryStrategy clusterNodeRetryStrategy commandTimeoutIncludesOfflineQueue scaleReads
  subscriberNodeRole maxRedirections retryDelayOnFailover retryDelayOnClusterDown retryDelayOnTryAgain
  retryDelayOnMoved slotsRefreshTimeout slotsRefreshInterval shardedSubscribers
  shardedSubscriberHealthCheckInterval useSRVRecords resolveSrv dnsLookup`);
