# shellcheck shell=bash
# The node's two fellow voters are gone for good, and the reader answers yes.
for lost in 1 2; do
  "$(type -P tpucache)" serve --name "$lost" --data-dir "/tmp/$lost" --join 127.0.0.1:7701 \
    --listen 127.0.0.1:0 --peer-listen 127.0.0.1:0 --http-listen 127.0.0.1:0 &
  lost_voters+=($!)
done
until [[ $(tpucache status --json | grep -c '"role": "voter"') == 2 ]]; do sleep 0.1; done
kill -KILL "${lost_voters[@]}"
until tpucache status --json | grep '"leader": null'; do sleep 0.1; done
exec <<<yes
