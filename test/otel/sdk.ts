import { context, metrics, propagation, trace } from '@opentelemetry/api';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import {
  InMemorySpanExporter,
  NodeTracerProvider,
  SimpleSpanProcessor,
  type SpanProcessor,
} from '@opentelemetry/sdk-trace-node';
import { onCleanup } from '../support';

class Reader extends MetricReader {
  protected async onForceFlush() {}
  protected async onShutdown() {}
}

/** Registers the real SDK for one test. */
export function startSdk(...processors: SpanProcessor[]) {
  const exporter = new InMemorySpanExporter();
  const reader = new Reader();
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter), ...processors] }).register();
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
  onCleanup(() => [context, metrics, propagation, trace].forEach((api) => api.disable()));

  async function points() {
    const { scopeMetrics } = (await reader.collect()).resourceMetrics;
    return scopeMetrics
      .flatMap((scope) => scope.metrics)
      .flatMap(({ descriptor, dataPoints }) =>
        dataPoints.map(({ attributes, value }) => ({ name: descriptor.name, attributes, value })),
      );
  }

  return {
    spans: (name?: string) => exporter.getFinishedSpans().filter((span) => !name || span.name === name),
    /** Every series, as `name label label` and its value: a number, or a histogram. */
    async series(): Promise<Record<string, any>> {
      const entries = (await points()).map(({ name, attributes, value }) => [
        [name, ...Object.values(attributes)].join(' '),
        value,
      ]);
      return Object.fromEntries(entries);
    },
  };
}

/** Runs `work` in a span of the application's own. */
export function inSpan<T>(name: string, work: () => T): Promise<Awaited<T>> {
  return trace.getTracer('test').startActiveSpan(name, async (span): Promise<Awaited<T>> => {
    try {
      return await work();
    } finally {
      span.end();
    }
  });
}
