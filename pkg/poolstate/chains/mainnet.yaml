name: mainnet
id: 1
currency: ETH
v2_factory: {address: "0x5c69bee701ef814a2b6a3edd4b1652cb9cc5aa6f", start_block: 10000834}
v3_factory: {address: "0x1f98431c8ad98523631ae4a59f267346ea31f984", start_block: 12369621}
pool_manager: {address: "0x000000000004444c5dc75cb358380d2e3de08a90", start_block: 21688329}
known_block: {number: 0, hash: "0xd4e56740f876aef8c010b86a40d5f56745a118d0906a34e69aec8c0db1cb8fa3"}
