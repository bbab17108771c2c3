// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.28;

import {IPoolManager} from "@uniswap/v4-core/src/interfaces/IPoolManager.sol";
import {StateLibrary} from "@uniswap/v4-core/src/libraries/StateLibrary.sol";
import {PoolId} from "@uniswap/v4-core/src/types/PoolId.sol";
import {PoolKey} from "@uniswap/v4-core/src/types/PoolKey.sol";
import {SwapParams} from "@uniswap/v4-core/src/types/PoolOperation.sol";

/// The manager has no getters of its own: Uniswap's StateLibrary is the published way to read it.
contract Lens {
    function state(IPoolManager manager, PoolId id)
        external
        view
        returns (uint160 sqrtPriceX96, int24 tick, uint24 protocolFee, uint24 lpFee, uint128 liquidity)
    {
        (sqrtPriceX96, tick, protocolFee, lpFee) = StateLibrary.getSlot0(manager, id);
        liquidity = StateLibrary.getLiquidity(manager, id);
    }
}

/// Sets its pools' fee with no event, and overrides it for a swap whose hook data names a fee.
contract FeeHook {
    uint24 private constant OVERRIDE = 0x400000;

    function setFee(IPoolManager manager, PoolKey calldata key, uint24 fee) external {
        manager.updateDynamicLPFee(key, fee);
    }

    function afterInitialize(address, PoolKey calldata key, uint160, int24) external returns (bytes4) {
        IPoolManager(msg.sender).updateDynamicLPFee(key, 2500);
        return msg.sig;
    }

    function beforeSwap(address, PoolKey calldata, SwapParams calldata, bytes calldata data)
        external
        pure
        returns (bytes4, int256, uint24)
    {
        return (msg.sig, 0, data.length == 0 ? 0 : abi.decode(data, (uint24)) | OVERRIDE);
    }
}

contract Impostor {
    /// Emits any log that has one to four topics.
    function shout(bytes32[4] calldata topics, uint256 count, bytes memory data) external {
        (bytes32 a, bytes32 b, bytes32 c, bytes32 d) = (topics[0], topics[1], topics[2], topics[3]);
        assembly {
            let start := add(data, 32)
            let size := mload(data)
            switch count
            case 1 { log1(start, size, a) }
            case 2 { log2(start, size, a, b) }
            case 3 { log3(start, size, a, b, c) }
            default { log4(start, size, a, b, c, d) }
        }
    }

    /// Writes the slot where the manager keeps a pool's price, leaving the same preimage.
    function shadow(bytes32 id) external {
        bytes32 key = keccak256(abi.encode(id, 6));
        assembly {
            sstore(key, number())
        }
    }
}
