// Finding tasks by name, type or status.

/** Fewer letters than this would match a status by accident. */
const LEAST_STATUS_LETTERS = 3;

/** @param {number} task */
const statusText = (task) => (DATA.status[task] ?? "").replace("_", " ").replace("cancelled", "stopped");

/** @param {number} task */
const typeOf = (task) => DATA.types[DATA.typeOf[task]];

/** The tasks that match in any letter case: an exact name first, and then in order of start. @param {string} text */
function matching(text) {
  const wanted = text.toLowerCase();
  const holds = (/** @type {string} */ name) => name.toLowerCase().includes(wanted);
  const [byEntry, byType] = [DATA.entries.map(([name]) => holds(name)), DATA.types.map(holds)];
  /** @param {number} task */
  const byStatus = (task) =>
    IS_RUN && wanted.length >= LEAST_STATUS_LETTERS && [statusText(task), DATA.status[task]].some((it) => it.startsWith(wanted));
  const { device, start } = state.layout.view;
  return DATA.names
    .flatMap((name, task) => {
      if (!(holds(name) || byType[DATA.typeOf[task]] || byEntry[DATA.entryOf[task]] || byStatus(task))) return [];
      const isExact = [name, withoutPrefix(name)].some((it) => it.toLowerCase() === wanted);
      return [{ task, rank: name === text ? 0 : isExact ? 1 : device[task] === null ? 3 : 2 }];
    })
    .sort((a, b) => a.rank - b.rank || start[a.task] - start[b.task])
    .map(({ task }) => task);
}

/** @param {string} text */
function search(text) {
  state.matches = text.trim() ? matching(text.trim()) : null;
  select(-1);
}
