# examples/sweep/pipeline.toml, for DVC. `samples` is in params.yaml.
stages:
  data:
    cmd: python3 make_data.py ${samples} data.npz
    deps: [make_data.py]
    outs: [data.npz]
  score:
    matrix:
      C: ["0.1", "10"]
      gamma: ["0.01", "1"]
      seed: [1, 2, 3]
    cmd: python3 model.py score data.npz ${item.C} ${item.gamma} ${item.seed} > scores/${item.C}-${item.gamma}-${item.seed}.txt
    deps: [data.npz, model.py]
    outs:
      - scores/${item.C}-${item.gamma}-${item.seed}.txt
  mean:
    matrix:
      C: ["0.1", "10"]
      gamma: ["0.01", "1"]
    cmd: >-
      awk -v C=${item.C} -v gamma=${item.gamma} '{ sum += $1 } END { print sum / NR, C, gamma }'
      scores/${item.C}-${item.gamma}-?.txt > means/${item.C}-${item.gamma}.txt
    deps:
      - scores/${item.C}-${item.gamma}-1.txt
      - scores/${item.C}-${item.gamma}-2.txt
      - scores/${item.C}-${item.gamma}-3.txt
    outs:
      - means/${item.C}-${item.gamma}.txt
  pick:
    cmd: LC_ALL=C sort -gr means/*.txt > ranking.txt && awk 'NR == 1 { print $2, $3 }' ranking.txt > best.txt
    deps: [means/0.1-0.01.txt, means/0.1-1.txt, means/10-0.01.txt, means/10-1.txt]
    outs: [ranking.txt, best.txt]
  retrain:
    cmd: python3 model.py train data.npz $(cat best.txt) model.pickle
    deps: [data.npz, best.txt, model.py]
    outs: [model.pickle]
