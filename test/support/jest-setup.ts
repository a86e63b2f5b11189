import 'reflect-metadata';
import { cleanUp, cleanupScope } from './cleanup';

let endTest: () => Promise<void>;

beforeEach(() => {
  endTest = cleanupScope();
});
afterEach(() => endTest());
afterAll(cleanUp);
