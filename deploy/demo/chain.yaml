# A test chain. Its contracts have mainnet's addresses, and none of its data is mainnet's.
name: testchain
id: 1337
v2_factory: {address: "0x5c69bee701ef814a2b6a3edd4b1652cb9cc5aa6f", start_block: 0}
v3_factory: {address: "0x1f98431c8ad98523631ae4a59f267346ea31f984", start_block: 0}
pool_manager: {address: "0x000000000004444c5dc75cb358380d2e3de08a90", start_block: 0}
known_block: {number: 0, hash: "0x9c69246e2eff705ae4e4d350958d11543fd0d534d885518f5ff70f28b78a2216"}
