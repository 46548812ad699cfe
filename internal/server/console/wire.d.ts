// The API's types, which the pages' JSDoc names as Wire.Run and so on.
export * from '../../../sdk/typescript/src/generated/wire';
export as namespace Wire;
