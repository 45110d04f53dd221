"""Compiled passes over a sparse matrix of n-gram frequencies."""

import numpy as np

from assaykit.compute.kernel import kernel


@kernel
def count_documents(
    starts: np.ndarray, columns: np.ndarray, rows: np.ndarray, counts: np.ndarray
) -> None:
    for row in rows:
        for column in columns[starts[row] : starts[row + 1]]:
            counts[column] += 1


@kernel(fastmath=True)
def scale_rows(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    signed_idf: np.ndarray,
    scaled: np.ndarray,
) -> None:
    """Multiply by the IDF and give each block of a row unit length.

    A negative IDF marks the character block, which saves a second look-up per entry.
    """
    for row in range(len(starts) - 1):
        row_columns = columns[starts[row] : starts[row + 1]]
        row_values = values[starts[row] : starts[row + 1]]
        result = scaled[starts[row] : starts[row + 1]]
        words = characters = np.float32(0)
        for entry in range(len(result)):
            result[entry] = row_values[entry] * signed_idf[row_columns[entry]]
        for value in result:
            words += max(value, np.float32(0)) ** 2
            characters += min(value, np.float32(0)) ** 2
        per_word = np.float32(1 / np.sqrt(words) if words > 0 else 1)
        per_character = np.float32(-1 / np.sqrt(characters) if characters > 0 else 1)
        for entry in range(len(result)):
            result[entry] *= per_word if result[entry] > 0 else per_character


@kernel(inline="always")
def _log_loss(margin: float) -> float:
    return max(-margin, 0.0) + np.log1p(np.exp(-abs(margin)))


@kernel
def _best_share(margin: float, share: float, stiffness: float) -> float:
    """Solve a = σ(−margin − stiffness·(a − share)) by Newton steps inside a bracket."""
    low, high = margin - stiffness * share, margin + stiffness * (1 - share)
    after, wanted = margin, share
    for _ in range(50):
        wanted = 1 / (1 + np.exp(min(after, 500.0)))
        error = after - margin - stiffness * (wanted - share)
        if abs(error) < 1e-4:
            break
        low, high = (low, after) if error > 0 else (after, high)
        step = after - error / (1 + stiffness * wanted * (1 - wanted))
        after = (
            step if low < step < high and abs(step - after) < (high - low) / 2 else (low + high) / 2
        )
    return wanted


@kernel(fastmath={"reassoc", "contract"})
def sweep(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    order: np.ndarray,
    costs: np.ndarray,
    shares: np.ndarray,
    weights: np.ndarray,
    negligible: float,
) -> tuple[float, float]:
    """One pass of dual coordinate descent; returns the loss and the duality gap that it met.

    ``costs`` is C × row weight × label, and weights = Σ cost × share × row, the intercept last.
    """
    loss = gap = 0.0
    for row in order:
        row_columns = columns[starts[row] : starts[row + 1]]
        row_values = values[starts[row] : starts[row + 1]]
        margin = 0.0
        for entry in range(len(row_values)):
            margin += row_values[entry] * weights[row_columns[entry]]
        cost, share = abs(costs[row]), shares[row]
        margin = (margin + weights[-1]) * np.sign(costs[row])
        entropy = share * np.log(max(share, 1e-300)) + (1 - share) * np.log(max(1 - share, 1e-300))
        row_loss = _log_loss(margin)
        row_gap = cost * (row_loss + share * margin + entropy)
        loss += cost * row_loss
        gap += row_gap
        if row_gap > negligible:
            # Two blocks of at most unit length and the intercept bound the squared length by 3.
            shares[row] = _best_share(margin, share, 3 * cost)
            step = np.float32(costs[row] * (shares[row] - share))
            for entry in range(len(row_values)):
                weights[row_columns[entry]] += step * row_values[entry]
            weights[-1] += step
    return loss, gap
