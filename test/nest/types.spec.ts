import ts from 'typescript';

it('the published types accept and refuse what they should', () => {
  const program = ts.createProgram([require.resolve('./types.fixture')], {
    target: ts.ScriptTarget.ES2023,
    module: ts.ModuleKind.Node20,
    types: ['node'],
    strict: true,
    experimentalDecorators: true,
    skipLibCheck: true,
    noEmit: true,
  });
  const diagnostics = program.getSemanticDiagnostics(program.getSourceFile(program.getRootFileNames()[0]));
  expect(ts.formatDiagnostics(diagnostics, ts.createCompilerHost({}))).toBe('');
});
