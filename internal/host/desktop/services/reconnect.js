// noVNC gives up after one connection that fails, as while a service starts
// again. This presses its button for two minutes, unless the person has left.
const mostTries = 60;
const page = document.documentElement;
let tries = mostTries;

document.getElementById('noVNC_disconnect_button').addEventListener('click', () => {
  tries = 0;
});

setInterval(() => {
  if (page.matches('.noVNC_connected')) {
    tries = mostTries;
  } else if (tries > 0 && !page.matches('.noVNC_loading, .noVNC_connecting, .noVNC_disconnecting')) {
    tries--;
    document.getElementById('noVNC_connect_button').click();
  }
}, 2000);
