// @ts-check
// Prints the ABI and creation code of Uniswap's and PancakeSwap's published contracts, and of the .sol files beside this one.
"use strict";

const fs = require("node:fs");
const solc = require("solc");

/** @typedef {{abi: object[], code: string}} Artifact */

/** @type {(file: string) => Artifact} */
function published(file) {
  const { abi, bytecode } = require(`${file}.json`);
  return { abi, code: bytecode.object ?? bytecode };
}

/** @type {(file: string) => string} */
const read = (file) => fs.readFileSync(file, "utf8");

/** @type {Record<string, Artifact>} */
const artifacts = {
  UniswapV2Factory: published("@uniswap/v2-core/build/UniswapV2Factory"),
  UniswapV2Pair: published("@uniswap/v2-core/build/UniswapV2Pair"),
  UniswapV3Factory: published("@uniswap/v3-core/artifacts/contracts/UniswapV3Factory.sol/UniswapV3Factory"),
  UniswapV3Pool: published("@uniswap/v3-core/artifacts/contracts/UniswapV3Pool.sol/UniswapV3Pool"),
  PoolManager: published("@uniswap/v4-core/out/PoolManager.sol/PoolManager"),
  PancakeV3Factory: published("@pancakeswap/v3-core/artifacts/contracts/PancakeV3Factory.sol/PancakeV3Factory"),
  PancakeV3Pool: published("@pancakeswap/v3-core/artifacts/contracts/PancakeV3Pool.sol/PancakeV3Pool"),
};

const files = fs.readdirSync(".").filter((file) => file.endsWith(".sol"));
const input = {
  language: "Solidity",
  sources: Object.fromEntries(files.map((file) => [file, { content: read(file) }])),
  settings: {
    evmVersion: "cancun",
    optimizer: { enabled: true },
    // Without the metadata hash, editing a comment leaves the chain's block hashes as they were.
    metadata: { appendCBOR: false },
    outputSelection: Object.fromEntries(files.map((file) => [file, { "*": ["abi", "evm.bytecode.object"] }])),
  },
};
/** @type {(file: string) => {contents: string}} */
const resolve = (file) => ({ contents: read(`node_modules/${file}`) });
const output = JSON.parse(solc.compile(JSON.stringify(input), { import: resolve }));

for (const { severity, formattedMessage } of output.errors ?? []) {
  console.error(formattedMessage);
  if (severity === "error") process.exit(1);
}
for (const file of files) {
  for (const [name, { abi, evm }] of Object.entries(output.contracts[file])) {
    artifacts[name] = { abi, code: evm.bytecode.object };
  }
}
console.log(JSON.stringify(artifacts));
