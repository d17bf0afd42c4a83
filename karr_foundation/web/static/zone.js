// Tells the server the reader's time zone. If that is news, the page is loaded again before anybody has read it.
"use strict";
{
  const cookie = `karr-chain-zone=${encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone)}`;
  const isSet = () => document.cookie.split("; ").includes(cookie);
  if (!isSet()) {
    document.cookie = `${cookie}; path=/; max-age=31536000; samesite=lax`;
    if (isSet() && document.documentElement.dataset.method === "GET") location.reload();
  }
}
