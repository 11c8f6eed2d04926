// Sorting the table of results. Numbers come before text, and empty cells last, in either direction.
{
  const table = /** @type {HTMLTableElement} */ (document.querySelector("#results table"));
  const heads = [...table.rows[0].cells];

  /** @param {HTMLTableCellElement} cell */
  const sortKey = (cell) => {
    const text = cell.textContent ?? "";
    const isNumber = cell.dataset.number !== undefined;
    return { rank: isNumber ? 0 : text ? 1 : 2, number: isNumber ? Number(cell.dataset.number) : 0, text: isNumber ? "" : text };
  };

  heads.forEach((head, column) => {
    head.addEventListener("click", () => {
      const sign = head.ariaSort === "ascending" ? -1 : 1;
      for (const other of heads) other.ariaSort = null;
      head.ariaSort = sign > 0 ? "ascending" : "descending";
      const body = table.tBodies[0];
      const rows = [...body.rows].map((row) => ({ row, ...sortKey(row.cells[column]) }));
      rows.sort((a, b) => a.rank - b.rank || sign * (a.number - b.number || a.text.localeCompare(b.text)));
      body.replaceChildren();
      for (const { row } of rows) body.append(row);
    });
  });
}
