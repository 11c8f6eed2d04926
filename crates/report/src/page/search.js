// Finding tasks by name, type or status.

/** Fewer letters than this would match a status by accident. */
const LEAST_STATUS_LETTERS = 3;

/** @param {number} task */
function statusText(task) {
  if (isRetried(task)) return "retried";
  return (DATA.status[task] ?? "").replace("_", " ").replace("cancelled", DATA.cancelledAs);
}

/** @param {number} task */
const typeOf = (task) => DATA.types[DATA.typeOf[task]];

/** The tasks that match in any letter case: an exact name first, and then in order of start. @param {string} text */
function matching(text) {
  const wanted = text.toLowerCase();
  const holds = (/** @type {string} */ name) => name.toLowerCase().includes(wanted);
  const [byEntry, byType] = [DATA.entries.map(([name]) => holds(name)), DATA.types.map(holds)];
  /** @param {number} task */
  const byStatus = (task) =>
    IS_RUN && wanted.length >= LEAST_STATUS_LETTERS && statusText(task).startsWith(wanted.replace("_", " "));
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
  state.sought = state.matches?.[0] ?? state.sought;
  select(-1);
}

/** Counts tasks as the headline does, and their earlier attempts apart. @param {number[]} matches */
function matchesText(matches) {
  const retried = matches.filter(isRetried).length;
  const [tasks, attempts] = [countText(matches.length - retried, "task"), countText(retried, "retried attempt")];
  if (retried === 0) return tasks;
  return retried === matches.length ? attempts : `${tasks} and ${attempts}`;
}
