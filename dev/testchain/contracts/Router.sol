// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.28;

import {IPoolManager} from "@uniswap/v4-core/src/interfaces/IPoolManager.sol";
import {BalanceDelta} from "@uniswap/v4-core/src/types/BalanceDelta.sol";
import {Currency} from "@uniswap/v4-core/src/types/Currency.sol";
import {PoolKey} from "@uniswap/v4-core/src/types/PoolKey.sol";
import {Token} from "./Tokens.sol";

interface IPool {
    function token0() external view returns (Token);
    function token1() external view returns (Token);
}

interface IPair is IPool {
    function getReserves() external view returns (uint256, uint256, uint256);
    function swap(uint256 out0, uint256 out1, address to, bytes calldata data) external;
}

/// Owns every token, position and admin right on the test chain, and acts for whoever calls it.
contract Router {
    /// Tokens that deliver less than was sent.
    mapping(Token => bool) public lossy;

    error Regretted();

    receive() external payable {}

    function setLossy(Token token) external {
        lossy[token] = true;
    }

    function run(address[] calldata targets, bytes[] calldata inputs) external returns (bytes[] memory outputs) {
        outputs = new bytes[](targets.length);
        for (uint256 i = 0; i < targets.length; i++) {
            outputs[i] = _call(targets[i], inputs[i]);
        }
    }

    /// Makes a call, reverts it, and carries on. Returns whether the call had succeeded.
    function regret(address target, bytes calldata input) external returns (bool) {
        (, bytes memory reason) = address(this).call(abi.encodeCall(this.callAndRevert, (target, input)));
        return bytes4(reason) == Regretted.selector;
    }

    function callAndRevert(address target, bytes calldata input) external {
        _call(target, input);
        revert Regretted();
    }

    function crash() external pure {
        assembly {
            invalid()
        }
    }

    /// Pays `amount` in, and takes out nearly all that the pair's surplus buys.
    function sellV2(IPair pair, bool zeroForOne, uint256 amount) external returns (uint256[4] memory) {
        Token token = zeroForOne ? pair.token0() : pair.token1();
        if (amount > 0) token.transfer(address(pair), amount);
        (uint256 reserveIn, uint256 reserveOut) = _reserves(pair, zeroForOne);
        uint256 net = (token.balanceOf(address(pair)) - reserveIn) * 996;
        uint256 out = (net * reserveOut) / (reserveIn * 1000 + net);
        return zeroForOne ? swapV2(pair, 0, out, "") : swapV2(pair, out, 0, "");
    }

    function buyV2(IPair pair, bool zeroForOne, uint256 out) external returns (uint256[4] memory) {
        (uint256 reserveIn, uint256 reserveOut) = _reserves(pair, zeroForOne);
        _pay(zeroForOne ? pair.token0() : pair.token1(), address(pair), (reserveIn * out * 1000) / ((reserveOut - out) * 996));
        return zeroForOne ? swapV2(pair, 0, out, "") : swapV2(pair, out, 0, "");
    }

    /// Returns what went in (token0, token1) and what came out, by the change in the reserves.
    function swapV2(IPair pair, uint256 out0, uint256 out1, bytes memory data) public returns (uint256[4] memory) {
        (uint256 old0, uint256 old1) = _reserves(pair, true);
        pair.swap(out0, out1, address(this), data);
        (uint256 new0, uint256 new1) = _reserves(pair, true);
        return [_excess(new0 + out0, old0), _excess(new1 + out1, old1), out0, out1];
    }

    function uniswapV2Call(address, uint256 out0, uint256 out1, bytes calldata) external {
        _payPool((out0 * 1004) / 1000, (out1 * 1004) / 1000);
    }

    function uniswapV3MintCallback(uint256 owed0, uint256 owed1, bytes calldata) external {
        _payPool(owed0, owed1);
    }

    function uniswapV3SwapCallback(int256 delta0, int256 delta1, bytes calldata) external {
        _payPool(delta0 > 0 ? uint256(delta0) : 0, delta1 > 0 ? uint256(delta1) : 0);
    }

    function uniswapV3FlashCallback(uint256 fee0, uint256 fee1, bytes calldata data) external {
        (uint256 loan0, uint256 loan1) = abi.decode(data, (uint256, uint256));
        _payPool(loan0 + fee0, loan1 + fee1);
    }

    /// Makes one call on the unlocked manager and settles it. Returns the two deltas, then any fees among them.
    function unlocked(IPoolManager manager, PoolKey calldata key, bytes calldata input, bool claims)
        external
        returns (int128, int128, int128, int128)
    {
        bytes memory output = bytes.concat(manager.unlock(abi.encode(key, input, claims)), bytes32(0));
        (BalanceDelta delta, BalanceDelta fees) = abi.decode(output, (BalanceDelta, BalanceDelta));
        return (delta.amount0(), delta.amount1(), fees.amount0(), fees.amount1());
    }

    function unlockCallback(bytes calldata data) external returns (bytes memory output) {
        (PoolKey memory key, bytes memory input, bool claims) = abi.decode(data, (PoolKey, bytes, bool));
        output = _call(msg.sender, input);
        BalanceDelta delta = abi.decode(output, (BalanceDelta));
        _settle(key.currency0, delta.amount0(), claims);
        _settle(key.currency1, delta.amount1(), claims);
    }

    function _settle(Currency currency, int128 delta, bool claims) private {
        IPoolManager manager = IPoolManager(msg.sender);
        if (delta > 0 && claims) {
            manager.mint(address(this), currency.toId(), uint128(delta));
        } else if (delta > 0) {
            manager.take(currency, address(this), uint128(delta));
        } else if (delta < 0 && currency.isAddressZero()) {
            manager.settle{value: uint128(-delta)}();
        } else if (delta < 0) {
            manager.sync(currency);
            currency.transfer(msg.sender, uint128(-delta));
            manager.settle();
        }
    }

    function _payPool(uint256 amount0, uint256 amount1) private {
        if (amount0 > 0) _pay(IPool(msg.sender).token0(), msg.sender, amount0);
        if (amount1 > 0) _pay(IPool(msg.sender).token1(), msg.sender, amount1);
    }

    function _pay(Token token, address to, uint256 amount) private {
        token.transfer(to, lossy[token] ? (amount * 102) / 100 + 2 : amount);
    }

    function _call(address target, bytes memory input) private returns (bytes memory) {
        (bool ok, bytes memory output) = target.call(input);
        if (!ok) {
            assembly {
                revert(add(output, 32), mload(output))
            }
        }
        return output;
    }

    function _reserves(IPair pair, bool inOrder) private view returns (uint256, uint256) {
        (uint256 reserve0, uint256 reserve1,) = pair.getReserves();
        return inOrder ? (reserve0, reserve1) : (reserve1, reserve0);
    }

    function _excess(uint256 a, uint256 b) private pure returns (uint256) {
        return a > b ? a - b : 0;
    }
}
