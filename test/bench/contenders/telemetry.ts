import { metrics } from '@opentelemetry/api';
import { PrometheusExporter } from '@opentelemetry/exporter-prometheus';
import { MeterProvider } from '@opentelemetry/sdk-metrics';
import { BatchSpanProcessor, NodeTracerProvider, type SpanExporter } from '@opentelemetry/sdk-trace-node';

const discard: SpanExporter = { export: (_, done) => done({ code: 0 }), shutdown: async () => {} };

/** The real SDK, up to where its data would leave the process. */
export function startSdk({ spans }: { spans: boolean }) {
  const readers = [new PrometheusExporter({ preventServerStart: true })];
  metrics.setGlobalMeterProvider(new MeterProvider({ readers }));
  if (spans) new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(discard)] }).register();
}
