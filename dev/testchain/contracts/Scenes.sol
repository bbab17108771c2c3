// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.28;

import {IPoolManager} from "@uniswap/v4-core/src/interfaces/IPoolManager.sol";
import {TransientStateLibrary} from "@uniswap/v4-core/src/libraries/TransientStateLibrary.sol";
import {Currency} from "@uniswap/v4-core/src/types/Currency.sol";
import {PoolKey} from "@uniswap/v4-core/src/types/PoolKey.sol";
import {ModifyLiquidityParams, SwapParams} from "@uniswap/v4-core/src/types/PoolOperation.sol";

import {Token} from "Tokens.sol";

/// Trades on its pool from inside each swap, so that calls are not listed in the order of their writes.
contract MeddlingHook {
    uint160 private constant LOWEST_PRICE = 4295128740;

    function beforeSwap(address, PoolKey calldata key, SwapParams calldata, bytes calldata)
        external
        returns (bytes4, int256, uint24)
    {
        _meddle(key, 2e20);
        return (msg.sig, 0, 0);
    }

    function afterSwap(address, PoolKey calldata key, SwapParams calldata, int256, bytes calldata)
        external
        returns (bytes4, int128)
    {
        _meddle(key, -1e20);
        return (msg.sig, 0);
    }

    function _meddle(PoolKey calldata key, int256 liquidity) private {
        IPoolManager manager = IPoolManager(msg.sender);
        manager.swap(key, SwapParams(true, -1e17, LOWEST_PRICE), "");
        manager.modifyLiquidity(key, ModifyLiquidityParams(-60000, 60000, liquidity, 0), "");
        _settle(manager, key.currency0);
        _settle(manager, key.currency1);
    }

    function _settle(IPoolManager manager, Currency currency) private {
        int256 owed = TransientStateLibrary.currencyDelta(manager, address(this), currency);
        if (owed > 0) {
            manager.take(currency, address(this), uint256(owed));
        } else {
            manager.sync(currency);
            Token(Currency.unwrap(currency)).mint(address(manager), uint256(-owed));
            manager.settle();
        }
    }
}

interface IPancakePool {
    function mint(address to, int24 lower, int24 upper, uint128 liquidity, bytes calldata data) external;
    function swap(address to, bool zeroForOne, int256 amount, uint160 limit, bytes calldata data) external;
}

/// What PancakeSwap's published factory and pool need beside them: a deployer, and a trader who answers their callbacks.
contract PancakeHelper {
    struct Parameters {
        address factory;
        address token0;
        address token1;
        uint24 fee;
        int24 tickSpacing;
    }

    Parameters public parameters;
    /// An account whose code is the pool's creation code.
    address private immutable TEMPLATE;

    constructor(address template) {
        TEMPLATE = template;
    }

    function deploy(address factory, address token0, address token1, uint24 fee, int24 tickSpacing)
        external
        returns (address pool)
    {
        parameters = Parameters(factory, token0, token1, fee, tickSpacing);
        bytes memory code = TEMPLATE.code;
        assembly {
            pool := create(0, add(code, 32), mload(code))
        }
    }

    function trade(IPancakePool pool) external {
        pool.mint(address(this), -1000, 1000, 1e21, "");
        pool.swap(address(this), true, 1e18, 2 ** 95, "");
    }

    /// Both callbacks begin with the two amounts that are owed.
    fallback() external {
        (int256 owed0, int256 owed1) = abi.decode(msg.data[4:], (int256, int256));
        if (owed0 > 0) Token(parameters.token0).mint(msg.sender, uint256(owed0));
        if (owed1 > 0) Token(parameters.token1).mint(msg.sender, uint256(owed1));
    }
}
