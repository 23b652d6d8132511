/** The element with this id in another page, or else a notice that says what went wrong. */
export async function fetchFragment(url, id) {
  let problem = "The server did not answer.";
  try {
    const response = await fetch(url);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const found = page.getElementById(id);
    if (found) return found;
    problem = page.querySelector("[role=alert]")?.textContent ?? "Reload the page to sign in again.";
  } catch {
    // The notice below says so.
  }
  const notice = Object.assign(document.createElement("p"), { id, className: "notice bad", textContent: problem });
  notice.setAttribute("role", "alert");
  return notice;
}
